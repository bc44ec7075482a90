"""What guessing achieves."""

from collections.abc import Collection, Sequence

from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Query, endings


def chance(queries: Sequence[Query], right: Sequence[Collection[str]], facts: FactSet) -> float:
    """The best of three guessers, who pick among a relation's answers.

    One picks any. One picks the commonest in training, which does well where a graph has hubs. One picks an answer
    named like the subject, as a model does that copies a family name: a third, on the family graph.
    """
    commonest, popular, blind, alike = facts.train.commonest, 0, 0.0, 0.0
    for (subject, relation), answers in zip(queries, right, strict=True):
        by_ending = facts.whole.objects_by_ending[relation]
        pool = next(by_ending[ending] for ending in endings(subject)[1:] if ending in by_ending)
        popular += commonest.get(relation) in answers
        blind += len(answers) / len(by_ending[""])
        alike += len(pool.intersection(answers)) / len(pool)
    return round(max(blind, popular, alike) / len(queries), 12)
