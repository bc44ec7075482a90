"""Withholding facts so that recall cannot pass for inference, and taking a part of a graph."""

import random
from collections.abc import Collection
from dataclasses import replace

from anadrome.bulk import in_bulk
from anadrome.errors import UserError, unknown
from anadrome.facts.factset import SPLITS, FactSet
from anadrome.facts.graph import Fact, Graph, Query
from anadrome.facts.neighbourhoods import components, grow

VALID_SHARE = 0.25


@in_bulk()
def hold_out(facts: FactSet, share: float, seed: int = 0, relations: Collection[str] = ()) -> FactSet:
    """Withhold `share` of the training queries, each one whole, and each with all its reverses left in training."""
    graph, rng = facts.train, random.Random(seed)
    for relation in relations:
        if relation not in graph.relations:
            raise unknown("relation", relation, graph.relations)
    queries = [query for query in graph.queries if not relations or query.relation in relations]
    wanted = max(2, round(share * len(queries)))
    withheld: dict[Query, list[Fact]] = {}
    kept: set[Query] = set()
    left = {relation: len(stated) for relation, stated in graph.by_relation.items()}
    for query in rng.sample(queries, len(queries)):
        stated = [Fact(*query, answer) for answer in graph.queries[query]]
        reverses = [[back for back in graph.reverses(fact) if back.query not in withheld] for fact in stated]
        # Half of each relation stays, or a model could not learn what the relation means.
        plenty = left[query.relation] - len(stated) >= len(graph.by_relation[query.relation]) / 2
        if query not in kept and plenty and all(reverses):
            withheld[query] = stated
            left[query.relation] -= len(stated)
            kept.update(back.query for backs in reverses for back in backs)
            if len(withheld) == wanted:
                break
    if len(withheld) < 2:
        raise UserError(
            f"--holdout needs facts that are stated in both directions, such as (A, husband, B) and (B, wife, A), "
            f"and {facts.name} has too few. Add the reverse facts, or leave --holdout out."
        )
    groups = list(withheld.values())
    cut = max(1, round(VALID_SHARE * len(groups)))
    valid, test = ([fact for group in part for fact in group] for part in (groups[:cut], groups[cut:]))
    # The fact set's own documents may state what is now withheld, so they go.
    return replace(facts, train=graph - (valid + test), valid=facts.valid | valid, test=facts.test | test, documents=())


def connected_part(facts: FactSet, size: int, seed: int = 0) -> FactSet:
    """The facts among `size` entities: a connected part of the largest component, then of the next if need be."""
    rng = random.Random(seed)
    parts = components(facts.whole)
    rng.shuffle(parts)
    taken: set[str] = set()
    for part in sorted(parts, key=len, reverse=True):
        if len(taken) < size:
            grow(facts.whole, rng.choice(part), size - len(taken), taken)
    train, valid, test = (facts.split(split).among(taken) for split in SPLITS)
    return replace(facts, train=train, valid=valid, test=test, documents=())


def thinned(facts: FactSet, step: int) -> FactSet:
    """Every `step`th wording of each relation and document, or every `step`th training pair."""
    if facts.are_pairs:
        return replace(facts, train=Graph(list(facts.train)[::step]))
    wordings = {relation: own[::step] for relation, own in facts.wordings.items()}
    return replace(facts, wordings=wordings, documents=facts.documents[::step])


def sample_queries(graph: Graph, limit: int, seed: int = 0) -> list[Query]:
    """At most `limit` queries, the same ones whatever the order of the facts."""
    queries = graph.query_list
    return queries if len(queries) <= limit else sorted(random.Random(seed).sample(queries, limit))
