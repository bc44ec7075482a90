from collections import Counter

import numpy as np

from anadrome import Fact, FactSet, Graph
from anadrome.facts.generators.family import family
from anadrome.settings import TrainSettings
from anadrome.training.objectives import Coupled, NextToken
from anadrome.training.run import Run


def test_each_fact_comes_once_an_epoch_even_around_a_hub():
    hub = [Fact("hub", "knows", f"n{i}") for i in range(300)] + [Fact(f"n{i}", "next", f"n{i + 1}") for i in range(100)]
    run = Run(FactSet(Graph(hub)), Coupled(), TrainSettings(batch=50))
    drawn = Counter(tuple(triple) for number in range(16) for triple in run.feed.draw(number, run.plan.batch).triples)
    assert len(drawn) == 400 and set(drawn.values()) == {2}


def test_a_batch_is_a_few_neighbourhoods():
    run = Run(family(100), Coupled(), TrainSettings(batch=120))
    assert len(np.unique(run.feed.draw(3, run.plan.batch).triples[:, ::2])) <= 60


def test_a_document_is_one_familys_facts_in_a_fresh_order(facts):
    run = Run(facts, NextToken(), TrainSettings(documents=True, context=100, batch=3))
    text = run.lm.decode(np.concatenate([run.feed.draw(number, run.plan.batch).tokens.ravel() for number in range(14)]))
    documents = [[s.strip() for s in document.split(".")[:-1]] for document in text.split("<s>")[1:-1]]
    families = {}
    for fact in facts.train:
        families.setdefault(fact.subject.split(" ", 1)[1], []).append(" ".join(fact))
    assert (
        sorted(map(sorted, documents[:8]))
        == sorted(map(sorted, families.values()))
        == sorted(map(sorted, documents[8:16]))
    )
    assert len(set(map(tuple, documents))) == len(documents)
