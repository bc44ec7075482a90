"""Kim et al.'s hypothesis (section 5): the relation matrices are the query-key products of particular heads.

A head's match is the correlation, over pairs of entities, between its logit q_s . k_o and the probe's score
s' M_r o at the block's input. That compares W_Q' W_K with M_r where the states really lie, after the block's
norm and rotation. Rows are centred, since softmax ignores what a row has in common.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from anadrome.evaluation.intervals import score
from anadrome.evaluation.matching import Posed, Question, match, pose
from anadrome.facts.graph import Query
from anadrome.lm.heads import tapped
from anadrome.lm.model import LanguageModel
from anadrome.lm.states import entity_inputs, passes
from anadrome.probing.bilinear import fit_layer
from anadrome.probing.task import ProbeTask
from anadrome.progress import track
from anadrome.results import HeadAblation, HeadMatch

ABLATED_SHARE = 0.05
RANDOM_DRAWS = 5
QUERIES = 60


def match_heads(task: ProbeTask) -> list[HeadMatch]:
    latest: dict[int, Tensor] = {}

    def record(layer: int, queries: Tensor, keys: Tensor, outputs: Tensor) -> Tensor:
        latest[layer] = torch.stack([queries, keys], dim=1)
        return outputs

    seen = defaultdict(list)
    with tapped(task.lm, record):
        for nodes in passes(task.lm, *entity_inputs(task.lm, task.fit.entities)):
            for layer, both in latest.items():
                seen[layer].append(both[nodes].float().cpu())
    matches = []
    for layer, parts in seen.items():
        fit = fit_layer(task, layer - 1)
        wanted = torch.stack([_pattern(fit.fit @ matrix @ fit.fit.T) for matrix in fit.matrices.values()])
        for head, (queries, keys) in enumerate(torch.cat(parts).permute(2, 1, 0, 3)):
            correlations = (wanted @ _pattern(queries @ keys.T)).tolist()
            matches += [HeadMatch(r, layer, head, value) for r, value in zip(fit.matrices, correlations, strict=True)]
    return matches


def _pattern(scores: Tensor) -> Tensor:
    return normalize((scores - scores.mean(1, keepdim=True)).flatten(), dim=0)


def ablate_heads(task: ProbeTask, matches: list[HeadMatch], seed: int) -> Iterator[HeadAblation]:
    """Heads were ranked on the fitted entities. Their ablation is scored on the test entities' trained facts."""
    rng = random.Random(seed)
    for relation in track(task.relations, "head ablations", len(task.relations)):
        ranked = [(m.layer, m.head) for m in sorted(matches, key=lambda m: -m.match) if m.relation == relation]
        count = max(1, round(ABLATED_SHARE * len(ranked)))
        subjects = [task.test.entities[index] for index in task.test.queries[relation].subjects[:QUERIES]]
        posed = pose(task.lm, [Question.about(Query(subject, relation), task.facts) for subject in subjects])
        at_random = [hit for _ in range(RANDOM_DRAWS) for hit in _hits(task.lm, posed, rng.sample(ranked, count))]
        clusters = [task.facts.clusters[subject] for subject in subjects]
        ablated = score(
            _hits(task.lm, posed, ranked[:count]), clusters, sum(at_random) / len(at_random), "random heads"
        )
        yield HeadAblation(relation, count, sum(_hits(task.lm, posed, ())) / len(posed), ablated)


def _hits(lm: LanguageModel, posed: list[Posed], silenced: Collection[tuple[int, int]]) -> list[bool]:
    def silence(layer: int, _: Tensor, __: Tensor, outputs: Tensor) -> Tensor:
        heads = torch.tensor([head for at, head in silenced if at == layer], dtype=torch.long, device=outputs.device)
        return outputs.index_fill(1, heads, 0)

    with tapped(lm, silence):
        return [answer is not None for answer in match(lm, posed)]
