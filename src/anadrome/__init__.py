"""Does a language model hold a fact as one thing, usable from both ends? Measure it, train for it, edit by it.

Names are imported when first used, so that importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anadrome.api import ask, audit, data, edit, eval, probe, report, study, train
    from anadrome.editing.edit import Edit, Editor
    from anadrome.errors import UserError
    from anadrome.facts.factset import FactSet
    from anadrome.facts.graph import Fact, Graph
    from anadrome.facts.requests import Request
    from anadrome.facts.sources import load_facts
    from anadrome.lm.folders import load
    from anadrome.lm.model import LanguageModel
    from anadrome.probing.task import Probe, ProbeTask, Reading
    from anadrome.training.examples import Examples
    from anadrome.training.objectives.base import Objective

_HOMES = {
    "api": ["ask", "audit", "data", "edit", "eval", "probe", "report", "study", "train"],
    "editing.edit": ["Edit", "Editor"],
    "errors": ["UserError"],
    "facts.factset": ["FactSet"],
    "facts.graph": ["Fact", "Graph"],
    "facts.requests": ["Request"],
    "facts.sources": ["load_facts"],
    "lm.folders": ["load"],
    "lm.model": ["LanguageModel"],
    "probing.task": ["Probe", "ProbeTask", "Reading"],
    "training.examples": ["Examples"],
    "training.objectives.base": ["Objective"],
}
__all__ = [
    "Edit", "Editor", "Examples", "Fact", "FactSet", "Graph", "LanguageModel", "Objective", "Probe", "ProbeTask",
    "Reading", "Request", "UserError", "ask", "audit", "data", "edit", "eval", "load", "load_facts", "probe",
    "report", "study", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"anadrome.{module}"), name)
    raise AttributeError(f"module 'anadrome' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
