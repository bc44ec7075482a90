"""A model's accuracy on each split of some facts, by kind and by relation."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from anadrome.evaluation.baselines import baselines
from anadrome.evaluation.chance import chance
from anadrome.evaluation.intervals import score
from anadrome.evaluation.knowledge import survey
from anadrome.evaluation.matching import Posed, Question, generate, match, pose
from anadrome.evaluation.provenance import is_foreign
from anadrome.evaluation.ranks import filtered_ranks
from anadrome.facts.factset import SPLITS, FactSet, Split
from anadrome.facts.graph import Fact, Query
from anadrome.facts.kinds import KINDS, kind_finder
from anadrome.facts.splits import sample_queries
from anadrome.lm.model import LanguageModel
from anadrome.results import ALL, EXACT_MATCH, TRAINED_DIRECTION, UNSEEN, WRONG_FRAME, Accuracy, Evaluation, Sample
from anadrome.settings import EvalSettings

SAMPLES = 4
RANKING_BUDGET, LEAST_RANKED = 2e12, 10


@dataclass(frozen=True)
class Exam:
    """A split's queries, ready to be asked again and again."""

    split: Split
    queries: list[Query]
    credited: list[Sequence[str]]
    posed: list[Posed]

    @classmethod
    def set(cls, lm: LanguageModel, facts: FactSet, split: Split, limit: int, unseen: bool = False) -> "Exam":
        """With `unseen`, the queries take turns at their relation's unseen wordings."""
        wordings = facts.unseen_wordings if unseen else {name: own[:1] for name, own in facts.wordings.items()}
        queries = [query for query in sample_queries(facts.split(split), limit) if query.relation in wordings]
        turns = [wordings[query.relation][turn % len(wordings[query.relation])] for turn, query in enumerate(queries)]
        questions = [
            Question.about(query, facts, wording=wording).with_aliases(facts)
            for query, wording in zip(queries, turns, strict=True)
        ]
        return cls(split, queries, [_credited(query, split, facts) for query in queries], pose(lm, questions))

    def mark(self, answers: Sequence[str | None]) -> list[bool]:
        return [answer in credited for answer, credited in zip(answers, self.credited, strict=True)]

    def accuracy(self, lm: LanguageModel) -> float:
        return sum(self.mark(match(lm, self.posed))) / len(self.queries)


def _credited(query: Query, split: Split, facts: FactSet) -> Sequence[str]:
    """A withheld query earns nothing for an answer that was trained. Validation never looks at test facts."""
    if split != "test":
        return facts.split(split).answers(*query)
    return [answer for answer in facts.whole.answers(*query) if Fact(*query, answer) not in facts.train]


def evaluate(lm: LanguageModel, facts: FactSet, settings: EvalSettings) -> Evaluation:
    accuracies: list[Accuracy] = []
    samples: list[Sample] = []
    answered: dict[Query, str | None] = {}
    foreign = is_foreign(lm, facts)
    # A model with a mask for each token would be told each candidate's length. Short answers name only relatives.
    wanted = 0 if lm.tries_lengths or lm.short_answers or facts.are_pairs else settings.ranked
    ranked = min(wanted, _rankable(lm, facts))
    with lm.evaluating():
        exams = [Exam.set(lm, facts, split, settings.queries) for split in SPLITS if facts.split(split)]
        for exam in exams:
            said = match(lm, exam.posed)
            answered |= zip(exam.queries, said, strict=True)
            hits = exam.mark(said)
            accuracies += _tally(exam, hits, EXACT_MATCH, facts)
            samples += _samples(lm, exam, hits)
            reworded = Exam.set(lm, facts, exam.split, settings.queries, unseen=True)
            accuracies += _tally(reworded, reworded.mark(match(lm, reworded.posed)), UNSEEN, facts)
        if not facts.are_pairs:
            accuracies += _reversal_controls(lm, facts, exams[-1])
            accuracies += _ranked(lm, facts, exams[-1].split, ranked)
    if settings.baselines and facts.test and not facts.are_pairs:
        for name, guesser in baselines(facts).items():
            accuracies += _tally(exams[-1], exams[-1].mark(guesser(exams[-1].queries)), name, facts)
    notes = [str(lm.card.forgetting)] if lm.card and lm.card.forgetting else []
    notes += ["What the model was trained on is not on record, so the splits are only those of the facts."] * foreign
    notes += [f"Each question follows up to {facts.shots.count} examples."] if facts.shots else []
    notes += ["There are too many entities for this model to rank them by likelihood."] * (wanted > ranked == 0)
    found = survey(lm, facts, settings.queries, answered)
    return Evaluation(lm.name, accuracies, samples, notes, found.relations, found.one_way, found.reverse, found.known)


def _reversal_controls(lm: LanguageModel, facts: FactSet, exam: Exam) -> Iterator[Accuracy]:
    """For each withheld reverse (B, r', A): is the trained (A, r) answered, and does (B, r) wrongly give A?

    The second would show a model that merely ties the two names together.
    """
    trained: dict[Fact, None] = {}
    for query, answers in zip(exam.queries, exam.credited, strict=True) if exam.split != "train" else ():
        trained |= dict.fromkeys([back for a in answers for back in facts.train.reverses(Fact(*query, a))][:1])
    turned = [Fact(fact.object, fact.relation, fact.subject) for fact in trained]
    asked: dict[str, list[tuple[Query, Sequence[str]]]] = {
        TRAINED_DIRECTION: [(fact.query, facts.train.answers(*fact.query)) for fact in trained],
        WRONG_FRAME: [(fact.query, [fact.object]) for fact in turned if fact not in facts.whole],
    }
    for measure, cases in asked.items():
        if cases:
            said = match(lm, pose(lm, [Question.about(query, facts, answers) for query, answers in cases]))
            queries, answers = zip(*cases, strict=True)
            clusters, guessing = [facts.clusters[query.subject] for query in queries], chance(queries, answers, facts)
            found = score([answer is not None for answer in said], clusters, guessing, "chance")
            yield Accuracy(exam.split, "reverse", ALL, measure, found)


def _tally(exam: Exam, hits: Sequence[bool], measure: str, facts: FactSet) -> Iterator[Accuracy]:
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    kind_of = kind_finder(facts)
    for index, query in enumerate(exam.queries):
        groups[ALL, ALL].append(index)
        if query.relation != ALL:
            groups[ALL, query.relation].append(index)
        if exam.split != "train":
            kind = min((kind_of(Fact(*query, answer)) for answer in exam.credited[index]), key=KINDS.index)
            # Greedy decoding will give the trained answer to such a query, so it must not dilute the others.
            groups[f"{kind}, query trained" if query in facts.train.queries else kind, ALL].append(index)
    for (kind, relation), members in sorted(groups.items(), key=lambda group: (group[0] != (ALL, ALL), group[0])):
        queries = [exam.queries[index] for index in members]
        guessing = chance(queries, [exam.credited[index] for index in members], facts)
        clusters = [facts.clusters[query.subject] for query in queries]
        yield Accuracy(
            exam.split, kind, relation, measure, score([hits[i] for i in members], clusters, guessing, "chance")
        )


def _rankable(lm: LanguageModel, facts: FactSet) -> int:
    """At worst every entity is scored for every fact, so large models and large graphs rank fewer, or none."""
    affordable = int(RANKING_BUDGET / (max(lm.model.num_parameters(), 5e6) * len(facts.whole.entities)))
    return affordable if affordable >= LEAST_RANKED else 0


def _ranked(lm: LanguageModel, facts: FactSet, split: Split, limit: int) -> Iterator[Accuracy]:
    entities = len(facts.whole.entities)
    if count := min(limit, len(facts.split(split))):
        asked = random.Random(0).sample(sorted(facts.split(split)), count)
        ranks = filtered_ranks(lm, asked, facts)
        rivals = [entities - len(facts.whole.answers(*fact.query)) + 1 for fact in asked]
        measures: dict[str, Callable[[float], float]] = {
            "likelihood MRR": lambda rank: 1 / rank,
            "likelihood hits@1": lambda rank: rank <= 1,
            "likelihood hits@10": lambda rank: rank <= 10,
        }
        for name, gain in measures.items():
            at_random = {size: sum(map(gain, range(1, size + 1))) / size for size in set(rivals)}
            guessing = sum(map(at_random.__getitem__, rivals)) / count
            clusters = [facts.clusters[fact.subject] for fact in asked]
            yield Accuracy(split, ALL, ALL, name, score(list(map(gain, ranks)), clusters, guessing, "chance"))


def _samples(lm: LanguageModel, exam: Exam, hits: Sequence[bool]) -> list[Sample]:
    order = random.Random(0).sample(range(len(hits)), len(hits))
    shown = [index for right in (True, False) for index in [i for i in order if hits[i] == right][:SAMPLES]]
    posed = [exam.posed[index] for index in shown]
    return [
        Sample(exam.split, item.question.shown, list(exam.credited[index]), said, hits[index])
        for index, item, said in zip(shown, posed, generate(lm, posed), strict=True)
    ]
