"""The edit experiment, against a plain loop: fine-tune one layer, generate the answers, restore the weights.

Both sides make the same edits and ask the same questions, before the edits too.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import torch

import anadrome
from anadrome import LanguageModel
from anadrome.editing.consequences import Consequences
from anadrome.editing.finetune import PAPER_RATE, PAPER_WIDTH, FineTune
from anadrome.editing.sampling import choose_requests
from anadrome.editing.trials import run_trials
from anadrome.settings import ProbeSettings, TrialSettings
from benchmarks.contest import Contest, Side, agreed
from benchmarks.plain import generated, leave_allocator_alone, trained_model
from benchmarks.side import Rounds, timed

SETTINGS, ANSWER_TOKENS = TrialSettings(edits=50, edit_relation="husband"), 4
Scores = dict[tuple[int, str], float]


def contests() -> Iterator[Contest]:
    model, work = trained_model(), "50 edits at each of 4 layers of width 64, with about 55 questions each"
    yield Contest("edits", work, Side.of(ours, model), "plain loop", Side.of(peer, model), _agree)


def ours(model: str) -> Rounds:
    lm = anadrome.load(model)

    def scores() -> Scores:
        trials = run_trials(lm, lm.facts, FineTune(), SETTINGS, ProbeSettings())
        return {(found.layer, found.metric): found.score.value for found in trials.scores}

    return timed(scores)


def peer(model: str) -> Rounds:
    leave_allocator_alone()
    lm = anadrome.load(model)
    lm.model.requires_grad_(False)
    requests = choose_requests(lm.facts, SETTINGS.edits, SETTINGS.edit_relation, SETTINGS.edit_seed)
    cases = [Consequences(lm, request, lm.facts, SETTINGS.edit_seed) for request in requests]

    def ask(case: Consequences, layer: int, marks: dict[tuple[int, str], list[bool]]) -> None:
        texts = generated(lm, [" ".join(e.query) for e in case.expectations], ANSWER_TOKENS, len(case.expectations))
        for expected, said in zip(case.expectations, texts, strict=True):
            given = [name for name in (*expected.wanted, *expected.unwanted) if said.startswith(f"{name}.")]
            met = bool(set(given) & set(expected.wanted)) if expected.wanted else not given
            marks[layer, expected.role].append(met)

    def scores() -> Scores:
        marks = defaultdict(list)
        for case in cases:
            ask(case, 0, marks)
            for layer in range(1, len(lm.blocks) + 1):
                projection = lm.mlp_output(layer)
                saved = {name: weight.clone() for name, weight in projection.state_dict().items()}
                _fine_tune(lm, projection, " ".join(case.request.query), case.request.new[0])
                ask(case, layer, marks)
                projection.load_state_dict(saved)
        return {key: fmean(values) for key, values in marks.items() if key[0]}

    return timed(scores)


def _fine_tune(lm: LanguageModel, projection: torch.nn.Module, prompt: str, answer: str) -> None:
    tokens = lm.tokenizer(f"{prompt} {answer}.", return_tensors="pt").input_ids.to(lm.device)
    start, editor = len(lm.tokenizer(prompt).input_ids), FineTune()
    optimizer = torch.optim.Adam(
        projection.requires_grad_().parameters(), PAPER_RATE * math.sqrt(PAPER_WIDTH / lm.width)
    )
    for _ in range(editor.steps):
        logits = lm.model(tokens[:, :-1], use_cache=False).logits[0, start - 1 :]
        loss = torch.nn.functional.cross_entropy(logits, tokens[0, start:], reduction="sum")
        if loss < editor.stop_at:
            break
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    projection.requires_grad_(False)


def _agree(mine: Scores, theirs: Scores) -> str:
    gap = max(abs(mine[key] - value) for key, value in theirs.items())
    return agreed(gap <= 0.021, f"{len(theirs)} scores by layer and metric differ by at most {100 * gap:.1f} points")
