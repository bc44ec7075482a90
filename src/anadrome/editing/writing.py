"""Writing keys and values into an MLP's output projection, by least squares."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.facts.wording import Wording
from anadrome.lm.anatomy import Projection
from anadrome.lm.continuations import Continuation, lay_out
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import stopping_after
from anadrome.lm.states import prompts_about, recording_inputs

Matrix = Float[Tensor, "units units"]
Keys = Float[Tensor, "keys units"]
DAMPING = 1e-2


def inverse(moment: Matrix) -> Matrix:
    """Damped, since a sample under a token budget misses some directions."""
    damped = moment.double() + DAMPING * moment.diagonal().mean() * torch.eye(len(moment))
    return torch.cholesky_inverse(torch.linalg.cholesky(damped)).float()


@dataclass(frozen=True)
class Memory:
    """D = R' (K M K' + slack I)^-1 K M takes the keys K nearly to the values R, by the least change under `metric` M.

    With M the inverse of the keys' second moment C, that is MEMIT's R' K (slack C + K'K)^-1, and ROME's for one key
    and no slack. With M a projection it is AlphaEdit's.
    """

    metric: Matrix

    def _gain(self, keys: Keys, slack: float | Tensor) -> tuple[Keys, Keys]:
        spread = keys @ self.metric.to(keys.device)
        gram = (spread.double() @ keys.double().T).cpu()
        gram.diagonal().add_(slack)
        return torch.linalg.solve(gram, spread.double().cpu()).to(keys), spread

    def change(self, keys: Keys, values: Float[Tensor, "keys width"], slack: float | Tensor) -> Tensor:
        """As (width, units)."""
        return values.T @ self._gain(keys, slack)[0]

    def keeping(self, keys: Keys, slack: float) -> "Memory":
        """The memory whose later changes spare these keys too."""
        gain, spread = self._gain(keys, slack)
        return Memory(self.metric - (spread.T @ gain).to(self.metric))


def as_weight(lm: LanguageModel, projection: Projection, change: Tensor) -> dict[str, Tensor]:
    """A change of shape (outputs, inputs), as the projection stores it."""
    return {f"{lm.path_of(projection)}.weight": change if isinstance(projection, nn.Linear) else change.T}


@torch.no_grad()
def read_subject(
    lm: LanguageModel, subject: str, wordings: list[Wording], layer: int, top: int
) -> tuple[Keys, Float[Tensor, "keys width"]]:
    """At the subject's last token in each wording: the key at `layer`, and the stream after `top`."""
    prompts, places = prompts_about(lm, subject, wordings)
    layout = lay_out(lm, list(map(Continuation, prompts)))
    with (
        recording_inputs({layer: lm.mlp_output(layer)}) as keys,
        lm.recording([top]) as states,
        stopping_after(lm, top),
    ):
        layout.logits(lm)
    nodes = lm.tensor(layout.nodes_at(places))
    return keys[layer][nodes].float(), states[top][nodes].float()
