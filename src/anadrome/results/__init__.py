"""Typed results. Each shows itself as tables in a notebook or a terminal, and as JSON."""

from anadrome.results.base import *  # noqa: F403
from anadrome.results.editing import *  # noqa: F403
from anadrome.results.evaluation import *  # noqa: F403
from anadrome.results.probing import *  # noqa: F403
from anadrome.results.studies import *  # noqa: F403
from anadrome.results.training import *  # noqa: F403
