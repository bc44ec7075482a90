"""relations.toml: a fact set's wordings and rules."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from anadrome.errors import unknown
from anadrome.facts.factset import FactSet
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.tables import clean, read_text
from anadrome.facts.wording import Wording
from anadrome.schemas import parsed, validated


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")
    support: int | None = None
    confidence: float = Field(1.0, ge=0, le=1)


class _Relation(_Entry):
    wordings: list[str] = []
    inverse: str | list[str] = []


class _Composition(_Entry):
    path: tuple[str, str]
    gives: str


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str | None = None
    relations: dict[str, _Relation] = {}
    compositions: list[_Composition] = []


def with_relations(facts: FactSet, path: Path) -> FactSet:
    relations = facts.whole.relations

    def known(name: str) -> str:
        if clean(name) not in relations:
            raise unknown(f"relation in {path}:", name, relations)
        return clean(name)

    file = validated(_File, parsed(path, read_text(path), tomllib.loads), path)
    wordings = {known(name): tuple(map(Wording.parse, r.wordings)) for name, r in file.relations.items() if r.wordings}
    inverses = tuple(
        Inverse(
            known(name),
            tuple(map(known, [r.inverse] if isinstance(r.inverse, str) else r.inverse)),
            r.support,
            r.confidence,
        )
        for name, r in file.relations.items()
        if r.inverse
    )
    compositions = tuple(
        Composition(known(c.path[0]), known(c.path[1]), known(c.gives), c.support, c.confidence)
        for c in file.compositions
    )
    return replace(facts, wordings=wordings, stated_rules=Rules(inverses, compositions), name=file.name or facts.name)


def write_relations(facts: FactSet) -> str:
    def evidence(rule: Inverse | Composition) -> dict[str, Any]:
        return {} if rule.support is None else {"support": rule.support, "confidence": rule.confidence}

    known = set(facts.whole.relations)
    relations: dict[str, dict[str, Any]] = {}
    for rule in facts.rules.inverses:
        if known >= {rule.relation, *rule.inverses}:
            relations[rule.relation] = {"inverse": rule.inverses, **evidence(rule)}
    for name in facts.whole.relations:
        if name in facts.wordings:
            relations.setdefault(name, {})["wordings"] = list(map(str, facts.wordings[name]))
    compositions = [
        {"path": (rule.first, rule.second), "gives": rule.relation, **evidence(rule)}
        for rule in facts.rules.compositions
        if known >= {rule.first, rule.second, rule.relation}
    ]
    return tomli_w.dumps({"name": facts.name, "relations": relations, "compositions": compositions})
