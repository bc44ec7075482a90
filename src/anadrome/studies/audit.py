"""One model's evaluation, probes and trial edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from anadrome.editing.edit import Editor
from anadrome.editing.trials import run_trials
from anadrome.evaluation.accuracy import evaluate
from anadrome.facts.factset import SPLITS, FactSet
from anadrome.facts.neighbourhoods import grow
from anadrome.lm.model import LanguageModel
from anadrome.probing.run import run_probes
from anadrome.probing.task import Probe
from anadrome.results import Audit, describe, plain_data
from anadrome.settings import EvalSettings, ProbeSettings, TrialSettings
from anadrome.studies.relation_verdicts import judge_relations

DRAWN_ENTITIES = 10


@dataclass(frozen=True)
class Auditor:
    evaluation: EvalSettings
    probing: ProbeSettings
    trials: TrialSettings
    probes: Sequence[Probe]
    editor: Editor

    @property
    def job(self) -> dict[str, Any]:
        settings = {name: plain_data(getattr(self, name)) for name in ("evaluation", "probing", "trials")}
        return settings | {"probes": list(map(describe, self.probes)), "editor": describe(self.editor)}

    def audit(self, lm: LanguageModel, facts: FactSet, name: str, group: str = "") -> Audit:
        evaluation = evaluate(lm, facts, self.evaluation)
        probing = run_probes(lm, facts, self.probes, self.probing, evaluation.known)
        trials = run_trials(lm, facts, self.editor, self.trials, self.probing, evaluation.known)
        return Audit(
            name,
            facts.counts,
            lm.card,
            evaluation,
            probing,
            trials,
            lm.checks,
            [] if facts.are_pairs else _neighbourhood(facts),
            self.job,
            group,
            judge_relations(evaluation, probing, trials),
        )


def _neighbourhood(facts: FactSet) -> list[tuple[str, str, str, str]]:
    start = next(iter(facts.test or facts.train)).subject
    entities = grow(facts.whole, start, DRAWN_ENTITIES, set())
    return [(*fact, split) for split in SPLITS for fact in facts.split(split).among(entities)]
