"""relations.toml: a fact set's wordings and rules."""

import tomllib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from anadrome.errors import UserError, unknown
from anadrome.facts.factset import FactSet, Filler, Wordings
from anadrome.facts.graph import Fact
from anadrome.facts.rules import Composition, Inverse, Rules
from anadrome.facts.tables import clean
from anadrome.facts.text_files import read_text
from anadrome.facts.wording import OBJECT, SUBJECT, Wording
from anadrome.schemas import parsed, validated


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")
    support: int | None = None
    confidence: float = Field(1.0, ge=0, le=1)


class _Relation(_Entry):
    wordings: list[str] = []
    unseen_wordings: list[str] = []
    reverse_wordings: list[str] = []
    inverse: str | list[str] = []


class _Composition(_Entry):
    path: tuple[str, str]
    gives: str


class _Filler(BaseModel):
    model_config = ConfigDict(extra="forbid")
    words: tuple[str, ...] = Field(min_length=1)
    most: int = Field(ge=0, le=100)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str | None = None
    relations: dict[str, _Relation] = {}
    compositions: list[_Composition] = []
    aliases: dict[str, list[str]] = {}
    filler: _Filler | None = None


def with_relations(facts: FactSet, path: Path) -> FactSet:
    relations = facts.whole.relations

    def known(name: str) -> str:
        if clean(name) not in relations:
            raise unknown(f"relation in {path}:", name, relations)
        return clean(name)

    file = validated(_File, parsed(path, read_text(path), tomllib.loads), path)

    def worded(key: str, *order: str) -> Wordings:
        templates = {known(name): getattr(relation, key) for name, relation in file.relations.items()}
        stated = {name: tuple(Wording.parse(one, *order) for one in own) for name, own in templates.items() if own}
        return {**getattr(facts, key), **stated}

    wordings, unseen = worded("wordings"), worded("unseen_wordings")
    for name, own in unseen.items():
        if both := set(own) & set(wordings.get(name, ())):
            raise UserError(f"{path}: {str(both.pop())!r} is both a wording and an unseen one. Keep it in one list.")
    for name in file.aliases:
        if clean(name) not in facts.whole.touching:
            raise unknown(f"entity in the aliases of {path}:", name, facts.whole.entities)
    aliases = {clean(name): tuple(filter(None, map(clean, others))) for name, others in file.aliases.items()}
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
    return replace(
        facts,
        wordings=wordings,
        stated_rules=Rules(inverses, compositions) or facts.stated_rules,
        name=file.name or facts.name,
        unseen_wordings=unseen,
        reverse_wordings=worded("reverse_wordings", OBJECT, SUBJECT),
        aliases={**facts.aliases, **aliases},
        filler=Filler(file.filler.words, file.filler.most) if file.filler else facts.filler,
    )


def write_relations(facts: FactSet) -> str:
    def evidence(rule: Inverse | Composition) -> dict[str, Any]:
        return {} if rule.support is None else {"support": rule.support, "confidence": rule.confidence}

    known = set(facts.whole.relations)
    relations: dict[str, dict[str, Any]] = {}
    for rule in facts.rules.inverses:
        if known >= {rule.relation, *rule.inverses}:
            relations[rule.relation] = {"inverse": rule.inverses, **evidence(rule)}
    for name in [] if facts.are_pairs else facts.whole.relations:
        for key, wordings in (("wordings", facts.wordings), ("unseen_wordings", facts.unseen_wordings)):
            if name in wordings:
                relations.setdefault(name, {})[key] = list(map(str, wordings[name]))
        if backwards := facts.reverse_wordings.get(name):
            turned = [wording.state(Fact(OBJECT, name, SUBJECT)).text for wording in backwards]
            relations.setdefault(name, {})["reverse_wordings"] = turned
    compositions = [
        {"path": (rule.first, rule.second), "gives": rule.relation, **evidence(rule)}
        for rule in facts.rules.compositions
        if known >= {rule.first, rule.second, rule.relation}
    ]
    tables = {
        "relations": relations,
        "compositions": compositions,
        "aliases": {name: others for name, others in facts.aliases.items() if name in facts.whole.touching},
        "filler": facts.filler and asdict(facts.filler),
    }
    return tomli_w.dumps({"name": facts.name, **{key: table for key, table in tables.items() if table}})
