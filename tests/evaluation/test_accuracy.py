from dataclasses import replace

import pytest
import torch

import anadrome
from anadrome import Fact, FactSet, Graph
from anadrome.evaluation.chance import chance
from anadrome.evaluation.matching import Question, match, pose
from anadrome.evaluation.ranks import filtered_ranks
from anadrome.facts.generators.family import family
from anadrome.lm.model import LanguageModel


def test_accuracy_equals_that_of_generate(trained, facts):
    lm, hits = trained.lm, []
    asked = list(facts.test) + list(facts.train)[:30]
    for subject, relation, answer in asked:
        tokens = lm.model.generate(**lm.tokenizer(f"{subject} {relation}", return_tensors="pt"), max_new_tokens=8)
        hits.append(lm.tokenizer.decode(tokens[0], skip_special_tokens=True) == f"{subject} {relation} {answer}.")
    assert len(set(hits)) == 2
    assert [bool(a) for a in match(lm, pose(lm, [Question.about(f.query, facts) for f in asked]))] == hits


def test_our_models_must_stop_and_others_must_end_the_word(trained, facts):
    subject, relation, answer = next(iter(facts.train))
    first = answer.split()[0]
    questions = [
        Question(f"{subject} {relation} ", answers) for answers in ([answer], [first], [first[:-1]], [first, answer])
    ]
    assert match(trained.lm, pose(trained.lm, questions)) == [answer, None, None, answer]
    pretrained = LanguageModel(trained.lm.model, trained.lm.tokenizer)
    assert match(pretrained, pose(pretrained, questions)) == [answer, first, None, answer]


def test_a_trained_answer_earns_a_test_query_nothing(trained, facts):
    known = list(facts.train)[:20]
    given = replace(facts, valid=Graph(), test=Graph(Fact(*fact.query, "Somebody Else") for fact in known))
    result = anadrome.eval(trained, given, baselines=False)
    assert result.score("train").value > 0.95
    assert result.score("test", "neither, query trained").value == 0


def test_recall_cannot_pass_for_inference(trained, facts):
    everything = list(facts.whole)
    relabelled = FactSet(Graph(everything[40:]), test=Graph(everything[:40]))
    assert anadrome.eval(trained, relabelled).score("test") == anadrome.eval(trained).score("test")


def test_results_do_not_depend_on_order_or_batch(trained, facts, monkeypatch):
    wanted = anadrome.eval(trained, baselines=False).accuracies
    monkeypatch.setattr(LanguageModel, "tokens_a_pass", 20)
    trained_backwards = LanguageModel(
        trained.lm.model, trained.lm.tokenizer, trained.card, replace(facts, train=Graph(reversed(list(facts.train))))
    )
    for found, expected in zip(anadrome.eval(trained_backwards, baselines=False).accuracies, wanted, strict=True):
        assert found.score.value == pytest.approx(expected.score.value)


def test_chance_on_families_is_a_third():
    facts = family(30)
    queries = facts.test.query_list
    assert chance(queries, [facts.test.answers(*query) for query in queries], facts) == pytest.approx(1 / 3)


def test_chance_knows_a_hub():
    stated = [Fact(f"e{i}", "isa", "thing" if i % 10 else f"kind{i}") for i in range(100)]
    facts = FactSet(Graph(stated[:50]), test=Graph(stated[50:]))
    assert chance([fact.query for fact in facts.test], [[fact.object] for fact in facts.test], facts) == 0.9


def test_pruned_ranks_equal_scoring_every_entity(trained, facts):
    lm = trained.lm
    asked = list(facts.test)[:6]
    facts = replace(
        facts, valid=facts.valid | [Fact(*fact.query, name) for fact in asked for name in facts.train.entities[:9]]
    )
    wanted = []
    for fact in asked:
        tokens = torch.tensor(
            [lm.tokenizer(f"{fact.subject} {fact.relation} {name}.").input_ids for name in facts.whole.entities]
        )
        totals = lm.model(tokens).logits[:, 4:-1].log_softmax(-1).gather(2, tokens[:, 5:, None]).sum((1, 2))
        scores = dict(zip(facts.whole.entities, totals.tolist(), strict=True))
        wanted.append(
            1 + sum(s > scores[fact.object] for n, s in scores.items() if Fact(*fact.query, n) not in facts.whole)
        )
    assert max(wanted) > 1
    assert filtered_ranks(lm, asked, facts) == wanted


def test_ties_take_their_mean_rank(random_lm, facts):
    lm = random_lm()
    torch.nn.init.zeros_(lm.model.get_output_embeddings().weight)
    assert filtered_ranks(lm, list(facts.test)[:1], facts) == [(1 + 80) / 2]


def test_ask_puts_the_trained_answer_first(trained, facts):
    subject, relation, answer = next(iter(facts.train))
    answers = anadrome.ask(trained.folder, subject, relation).answers
    assert answers[0].text == answer and 0.5 < answers[0].probability <= sum(a.probability for a in answers) <= 1.0001
    with pytest.raises(anadrome.UserError, match="Did you mean 'husband'"):
        anadrome.ask(trained, subject, "husbnd")
