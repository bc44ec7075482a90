"""The report's three answers in plain words."""

from dataclasses import dataclass
from typing import Literal

from anadrome.results import AS_OBJECT, NEARBY, REVERSE, SPILL, SUCCESS, TOLD, Audit, Score, percent

Level = Literal["yes", "partly", "no", "unknown"]
YES, PARTLY = 0.8, 0.2


@dataclass(frozen=True)
class Verdict:
    level: Level
    words: str
    score: Score | None = None
    detail: str = ""


def level(score: Score) -> Level:
    """By the share of the way from the control to 100%, and never above "no" while the interval holds the control."""
    control = score.control or 0.0
    if score.low <= control or score.value < control + PARTLY * (1 - control):
        return "no"
    return "yes" if score.value >= control + YES * (1 - control) else "partly"


def reversal(audit: Audit) -> Verdict:
    if audit.reverse is None:
        return Verdict("unknown", "Not measured", detail="No withheld fact has its reverse in training.")
    trained = audit.evaluation.score("train")
    found = level(audit.reverse)
    label = "Among the facts known forward. Forward" if audit.evaluation.known_reverse else "Trained facts"
    return Verdict(found, found.capitalize(), audit.reverse, f"{label}: {percent(trained.value if trained else None)}.")


def structure(audit: Audit) -> Verdict:
    """The bilinear probe's answer, since that is the structure which has an inverse."""
    names = ["bilinear"] if "bilinear" in audit.probing.probes else audit.probing.probes
    best = max(filter(None, map(audit.probing.best, names)), key=lambda found: found.valid, default=None)
    if best is None:
        return Verdict("unknown", "Not measured", detail=" ".join(audit.probing.notes))
    # Names that look alike give structure to a model that knows nothing, so the higher control counts.
    floor = max(best.score.control or 0.0, best.untrained or 0.0)
    found = level(Score(best.score.value, best.score.low, best.score.high, best.score.count, floor))
    words = found.capitalize() + (", by construction" if audit.probing.by_construction and found != "no" else "")
    detail = (
        f"{best.probe.capitalize()} probe at layer {best.layer}, among {audit.probing.entities['test']:,} entities."
    )
    return Verdict(found, words, best.score, detail)


def propagation(audit: Audit) -> Verdict:
    best, carried = audit.trials.best, audit.generalisation
    if carried is None:
        return Verdict("unknown", "Not measured", detail=" ".join(audit.trials.notes))
    shown = {SUCCESS: "Edit takes", NEARBY: "nearby facts hold", SPILL: "new name spills"}
    detail = ", ".join(f"{words} {best[metric].value:.0%}" for metric, words in shown.items() if metric in best) + "."
    if REVERSE in best:
        detail += f" Reverse: {best[REVERSE].value:.0%}, from {best[REVERSE].control or 0:.0%}."
    if audit.trials.told:
        return Verdict("unknown", "Written in", carried, f"{TOLD} {detail}")
    # Making the new name likelier can pass the facts that it answers, but never the reverse.
    if REVERSE in best and level(best[REVERSE]) == "no":
        one_way = AS_OBJECT in best and level(best[AS_OBJECT]) != "no"
        return Verdict("no", "Not in reverse" if one_way else "No", carried, detail)
    found = level(carried)
    if found == "yes" and NEARBY in best and best[NEARBY].value < YES * (best[NEARBY].control or 0):
        return Verdict("partly", "Yes, with damage", carried, detail)
    return Verdict(found, found.capitalize(), carried, detail)
