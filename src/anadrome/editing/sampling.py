"""Which facts trial edits replace, and by what."""

import random
from collections import defaultdict
from contextlib import suppress
from itertools import chain, zip_longest

from anadrome.errors import UserError, unknown
from anadrome.facts.english import REVERSED
from anadrome.facts.factset import FactSet
from anadrome.facts.graph import Fact, Query
from anadrome.facts.requests import Request, follows_from

TRIES_AN_EDIT, CANDIDATES = 20, 30


def choose_requests(facts: FactSet, count: int, relation: str | None, seed: int, fresh: bool = True) -> list[Request]:
    """Replacements of single answers, with the relations taking turns.

    Those with consequences come first, and among them those in complete clusters. Nobody has a `fresh` name.
    """
    graph, rng = facts.train, random.Random(seed)
    if relation is not None and relation not in graph.relations:
        raise unknown("relation", relation, graph.relations)
    queries = [q for q in graph.query_list if relation in (None, q.relation) and len(facts.whole.answers(*q)) == 1]
    rng.shuffle(queries)
    by_relation = defaultdict(list)
    for query in sorted(queries, key=lambda query: facts.lacks_facts(query.subject)):
        if not query.relation.endswith(REVERSED):
            by_relation[query.relation].append(query)
    carrying: list[Request] = []
    isolated: list[Request] = []
    in_turn: list[Query] = [query for query in chain(*zip_longest(*by_relation.values())) if query]
    for query in in_turn[: TRIES_AN_EDIT * count]:
        old = Fact(*query, graph.queries[query][0])
        if len(carrying) < count and (new := _replacement(old, facts, rng, fresh)):
            request = Request(query, (old.object,), (new,))
            # An edit that entails too much to follow is no use as a trial.
            with suppress(UserError):
                (carrying if follows_from(request, facts) else isolated).append(request)
    return carrying or isolated[:count]


def _replacement(old: Fact, facts: FactSet, rng: random.Random, fresh: bool) -> str | None:
    """The old name with another answer's first word. Or else another answer that is not yet linked to the subject."""
    graph = facts.train
    answers = graph.objects[old.relation]
    others = [name for name in rng.sample(answers, min(len(answers), CANDIDATES)) if name not in old[::2]]
    _, _, rest = old.object.partition(" ")
    # Where there are few first names, a sample can miss the only one that the family lacks.
    lenders = chain(others, answers) if fresh and rest else ()
    made_up = (f"{name.split()[0]} {rest}" for name in lenders if " " in name)
    strangers = sorted(others, key=lambda name: name in graph.neighbours[old.subject])
    return next(chain((name for name in made_up if name not in facts.whole.touching), strangers), None)
