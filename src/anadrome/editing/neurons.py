"""Turning the two neurons that an MLP misses least into a detector, which adds a vector when it sees one thing.

A linear change leaks a little into every token, and that is enough to tip close calls. A neuron below its threshold
gives nothing at all. The second takes away what the first gives beyond a higher threshold, so that the vector is the
same in every context.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.editing.edit import Edit
from anadrome.editing.writing import Memory, as_weight, inverse
from anadrome.errors import UserError
from anadrome.lm.anatomy import matrix
from anadrome.lm.model import LanguageModel

OFF_BELOW, FULL_AT, STEEPNESS = 0.4, 0.65, 40.0
SLACKS = 5e-2, 5e-3, 5e-4
"""As shares of the width, which is the x' C^-1 x of an ordinary input. A tighter fit parts closer names."""
SILENT = 1e-9
MOST_TAKEN = 1 / 3


class Neurons:
    """One MLP, with the second moments of its activations and of its inputs on ordinary text."""

    def __init__(self, lm: LanguageModel, layer: int, activations: Tensor, inputs: Tensor) -> None:
        self._lm, self._layer = lm, layer
        self._precision, self._inputs = inverse(activations), Memory(inverse(inputs))
        # A neuron that never fired is most likely the detector of an earlier edit.
        self._taken = activations.diagonal() < SILENT
        self._constant = inverse(inputs[:-1, :-1]) @ inputs[-1, :-1]
        """The direction along which inputs are nearest to 1, which stands in for a bias."""

    @torch.no_grad()
    def detector(
        self, seen: Float[Tensor, "_ width"], unseen: Float[Tensor, "_ width"], added: Float[Tensor, " width"]
    ) -> Edit:
        """Add `added` to the output for inputs like those `seen`. The neurons are not offered again."""
        inputs = nn.functional.pad(torch.cat([seen, unseen]).float().cpu(), (0, 1), value=1.0)
        if self._lm.mlp_inputs(self._layer)[0].bias is None:
            inputs[:, -1] = inputs[:, :-1] @ self._constant
        unit = inputs[: len(seen), -1].median()
        wanted = (torch.arange(len(inputs)) < len(seen)).float()
        for slack in SLACKS:
            score = self._inputs.change(inputs, wanted[:, None], slack * self._lm.width)[0]
            score *= unit / (inputs[: len(seen)] @ score).median()
            if (inputs[len(seen) :] @ score < OFF_BELOW / 2 * unit).all():
                break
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
