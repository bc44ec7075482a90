"""For each relation: is it known in both directions, in what geometry, and does an edit carry?"""

from dataclasses import replace

from anadrome.reporting.verdicts import YES, level
from anadrome.results import (
    ELSEWHERE,
    GENERALISATION,
    LEAST_KNOWN,
    REVERSE,
    SUCCESS,
    Evaluation,
    Knowledge,
    ProbeScore,
    Probing,
    RelationTrials,
    RelationVerdict,
    Score,
    Trials,
)

GEOMETRIES = ("bilinear", "translational", "linear")
NO_GEOMETRY = "none"
REVERSAL = {
    "yes": "Known in both directions.",
    "partly": "Partly known in reverse.",
    "no": "Known one way only.",
    "unknown": "Too few reverses to tell.",
}
CARRIES = {"yes": "carries to the reverse", "partly": "sometimes carries to the reverse"}


def judge_relations(evaluation: Evaluation, probing: Probing, trials: Trials) -> list[RelationVerdict]:
    return [_judge(knowledge, probing, trials) for knowledge in evaluation.knowledge]


def _judge(knowledge: Knowledge, probing: Probing, trials: Trials) -> RelationVerdict:
    relation, reverse = knowledge.relation, knowledge.reverse
    if knowledge.known < LEAST_KNOWN:
        words = f"Too few known facts for a verdict: {knowledge.known}, where {LEAST_KNOWN} are needed."
        return RelationVerdict(relation, words)
    probed = list(filter(None, (probing.best(name, relation) for name in GEOMETRIES)))
    fit = max(filter(_fits, probed), key=lambda found: found.valid, default=None)
    edits, reverses = trials.by_relation.get(relation), _reverses(reverse) if reverse else None
    shape = "Its geometry was not probed." if not probed else "No geometry fits."
    if fit:
        trained = ", by construction" * (probing.by_construction and fit.probe == "bilinear")
        shape = f"A {fit.probe} geometry fits at layer {fit.layer}{trained}."
    direction = REVERSAL[reverses] if reverses else "No reverse could be tested."
    return RelationVerdict(
        relation,
        f"{direction} {shape} {_of_edits(edits, trials.told)}",
        reverses,
        fit.probe if fit else NO_GEOMETRY if probed else None,
        fit,
        edits,
    )


def _reverses(reverse: Score) -> str:
    """A score that would count as a sign of reversal, but for its wide interval, is no evidence against it."""
    found = level(reverse)
    return "unknown" if found == "no" and level(replace(reverse, low=reverse.value)) != "no" else found


def _fits(found: ProbeScore) -> bool:
    """Names that look alike give structure to a model that knows nothing, so the higher control counts."""
    return level(replace(found.score, control=max(found.score.control or 0, found.untrained or 0))) != "no"


def _of_edits(edits: RelationTrials | None, told: bool) -> str:
    if edits is None:
        return "No edit was tried."
    scores = edits.scores
    if scores[SUCCESS].value < 0.5:
        return "Most edits did not take."
    far = scores.get(ELSEWHERE)
    harm = (
        f" (it breaks {1 - far.value / far.control:.0%} of other facts)"
        if far and far.control and far.value < YES * far.control
        else ""
    )
    start = f"An edit at layer {edits.layer} takes{harm}"
    if told:
        return f"{start}, with its consequences written in."
    if REVERSE not in scores:
        return f"{start}, and no rule gives it a reverse."
    if (found := level(scores[REVERSE])) != "no":
        return f"{start}, and {CARRIES[found]}."
    others = ", though some other consequences do" * (level(scores[GENERALISATION]) != "no")
    return f"{start}, but the reverse does not follow{others}. Use the closure editor."
