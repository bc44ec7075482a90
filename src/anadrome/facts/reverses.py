"""Giving every fact a reverse that a pretrained model can be asked, where the facts state only one direction."""

from dataclasses import replace

from anadrome.facts.english import REVERSED, reverse_guess
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Graph
from anadrome.facts.rules import Inverse


def two_way(facts: FactSet) -> FactSet:
    """All the facts as one split, with the reverses that certain rules give.

    A relation without such a rule gets an inverse of its own, which holds by definition.
    """
    rules, graph = facts.rules.certain(), facts.whole
    inverses = {rule.relation: rule.inverses for rule in rules.inverses}
    added = {name: name + REVERSED for name in graph.relations if name not in inverses}
    inverses |= {name: (back,) for name, back in added.items()}
    both = graph | (Fact(o, inverses[r][0], s) for s, r, o in graph if len(inverses[r]) == 1)
    wordings = {back: facts.reverse_wordings.get(name, (reverse_guess(name),)) for name, back in added.items()}
    new_rules = [rule for name, back in added.items() for rule in (Inverse(name, (back,)), Inverse(back, (name,)))]
    turned = replace(
        facts,
        train=both,
        valid=Graph(),
        test=Graph(),
        wordings={**facts.wordings, **wordings},
        stated_rules=replace(rules, inverses=(*rules.inverses, *new_rules)),
    )
    return turned.with_shots(facts.shots.count) if facts.shots else turned
