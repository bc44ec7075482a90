"""Turning the two neurons that an MLP misses least into a detector, which adds a vector when it sees one thing.

A linear change leaks a little into every token, and that is enough to tip close calls. A neuron below its threshold
gives nothing at all. The second takes away what the first gives beyond a higher threshold, so that the vector is the
same in every context.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.editing.edit import Edit
from anadrome.editing.keys import Corpus
from anadrome.editing.writing import Memory, as_weight, inverse
from anadrome.errors import UserError
from anadrome.lm.anatomy import matrix
from anadrome.lm.model import LanguageModel

NEAR_MISS, OFF_BELOW, FULL_AT, STEEPNESS = 0.6, 0.81, 0.87, 160.0
"""The thing scores 1, ordinary inputs about 0, and near misses up to the first of these.

Pushing those to 0 as well would take weights so large that rare tokens set the detector off.
"""
SLACK, REFITS = 2e-3, 4
SILENT = 1e-9
MOST_TAKEN = 1 / 3


def mean_squares(moment: Tensor) -> Tensor:
    return moment.diagonal().clone()


def stand_in_for_bias(moment: Tensor) -> Tensor:
    """The direction along which inputs are nearest to 1."""
    return inverse(moment[:-1, :-1]) @ moment[-1, :-1]


class Neurons:
    """One MLP, with what its activations and its inputs are like on ordinary text."""

    def __init__(
        self, lm: LanguageModel, layer: int, precision: Tensor, squares: Tensor, metric: Tensor, constant: Tensor
    ) -> None:
        self._lm, self._layer = lm, layer
        self._precision, self._inputs, self._constant = precision, Memory(metric), constant
        # A neuron that never fired is most likely the detector of an earlier edit.
        self._taken = squares < SILENT

    @classmethod
    def of(cls, lm: LanguageModel, corpus: Corpus, layers: Sequence[int]) -> list["Neurons"]:
        statistics = [corpus.of_keys(layers, derive) for derive in (inverse, mean_squares)]
        statistics += [corpus.of_inputs(layers, derive) for derive in (inverse, stand_in_for_bias)]
        return [cls(lm, layer, *(each[layer] for each in statistics)) for layer in layers]

    def _score(self, seen: Tensor, unseen: Tensor) -> Tensor:
        """The least weights under which `seen` inputs score 1. Only the others that score too high join the fit."""
        slack = SLACK * (seen @ self._inputs.metric * seen).sum(1).mean()
        held = torch.zeros(len(unseen), dtype=torch.bool)
        for _ in range(REFITS):
            wanted = torch.cat([seen[:, -1:], NEAR_MISS * unseen[held, -1:]])
            score = self._inputs.change(torch.cat([seen, unseen[held]]), wanted, slack)[0]
            score /= (seen @ score / seen[:, -1]).median()
            held |= unseen @ score > NEAR_MISS * unseen[:, -1]
        return score

    @torch.no_grad()
    def detector(
        self, seen: Float[Tensor, "_ width"], unseen: Float[Tensor, "_ width"], added: Float[Tensor, " width"]
    ) -> Edit:
        """Add `added` to the output for inputs like those `seen`. The neurons are not offered again."""
        inputs = nn.functional.pad(torch.cat([seen, unseen]).float().cpu(), (0, 1), value=1.0)
        if self._lm.mlp_inputs(self._layer)[0].bias is None:
            inputs[:, -1] = inputs[:, :-1] @ self._constant
        score, unit = self._score(*inputs.split([len(seen), len(unseen)])), inputs[: len(seen), -1].median()
        (rising, levelling), output = self._free_two()
        factors = sum(len(matrix(part)) for part in self._lm.mlp_inputs(self._layer)) // len(self._taken)
        step = added.cpu() / (STEEPNESS * (FULL_AT - OFF_BELOW) * unit**factors)
        output[:, rising] += step
        output[:, levelling] -= step
        edit = Edit(self._lm, as_weight(self._lm, self._lm.mlp_output(self._layer), output))
        return edit + self._wired({rising: OFF_BELOW, levelling: FULL_AT}, score)

    def _wired(self, thresholds: dict[int, float], score: Tensor) -> Edit:
        """Each neuron fires by how far the score is over its threshold. In a gated MLP it gates the score itself."""
        lm, changes, gates = self._lm, dict[str, Tensor](), True
        for part in lm.mlp_inputs(self._layer):
            weight, bias = torch.zeros(matrix(part).shape), torch.zeros(len(matrix(part)))
            for start in range(0, len(bias), len(self._taken)):
                for neuron, threshold in thresholds.items():
                    scale, row = STEEPNESS if gates else 1.0, start + neuron
                    weight[row] = scale * score[:-1] - matrix(part)[row].float().cpu()
                    bias[row] = scale * (score[-1] - gates * threshold)
                    if part.bias is None:
                        weight[row] += bias[row] * self._constant
                    else:
                        bias[row] -= part.bias[row].float().cpu()
                gates = False
            changes |= as_weight(lm, part, weight) | ({} if part.bias is None else {f"{lm.path_of(part)}.bias": bias})
        return Edit(lm, changes)

    def _free_two(self) -> tuple[list[int], Float[Tensor, "width units"]]:
        """The two neurons that the others can best stand in for, and the change of weights by which they do."""
        if self._taken.float().mean() > MOST_TAKEN:
            raise UserError(
                f"closure has used a third of the neurons of layer {self._layer}, which is its limit. "
                "Make the other edits at another --layer, or with --editor memit."
            )
        weight, freed = matrix(self._lm.mlp_output(self._layer)).float().cpu(), []
        left = weight
        for _ in range(2):
            costs = left.square().sum(0) / self._precision.diagonal()
            freed.append(neuron := int(costs.masked_fill(self._taken, torch.inf).argmin()))
            share = (self._precision[neuron] / self._precision[neuron, neuron]).masked_fill(self._taken, 0)
            left = torch.addr(left, left[:, neuron], share, alpha=-1)
            self._precision = torch.addr(self._precision, self._precision[:, neuron], share, alpha=-1)
            self._taken = self._taken.index_fill(0, torch.tensor(neuron), True)
        return freed, left - weight
