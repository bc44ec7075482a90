"""The relation files of Hernandez et al. (ICLR 2024): one JSON object a relation, with its prompts and samples."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.tables import clean, facts_of
from anadrome.facts.text_files import read_text
from anadrome.facts.wording import Wording
from anadrome.schemas import parsed, validated


class _Sample(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    subject: str
    object: str


class _File(BaseModel):
    name: str
    prompt_templates: list[str] = []
    prompt_templates_zs: list[str] = []
    samples: list[_Sample]


def read_relation_sets(paths: Sequence[Path], name: str) -> FactSet:
    """The templates for few-shot prompts become wordings, and the other templates unseen wordings."""
    stated: list[Fact] = []
    wordings, unseen = {}, {}
    for path in paths:
        file = validated(_File, parsed(path, read_text(path), json.loads), path)
        relation = clean(file.name)
        rows = [(n, [_unescape(s.subject), relation, _unescape(s.object)]) for n, s in enumerate(file.samples, 1)]
        stated += facts_of(rows, f"{path}'s samples", "subject,relation,object")
        if file.prompt_templates:
            wordings[relation] = tuple(parsed(path, template, Wording.cloze) for template in file.prompt_templates)
        if others := [template for template in file.prompt_templates_zs if template not in file.prompt_templates]:
            unseen[relation] = tuple(parsed(path, template, Wording.cloze) for template in others)
    return FactSet(Graph(stated), wordings=wordings, unseen_wordings=unseen, name=name)


def _unescape(name: str) -> str:
    """The published files escape some accents twice."""
    return re.sub(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), name)
