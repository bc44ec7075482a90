"""What to add to an MLP's output at a subject's last token, so that the model gives the wanted answers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.editing.goals import Goal, answers_of, losses
from anadrome.facts.requests import Request
from anadrome.facts.wording import Wording
from anadrome.lm.continuations import Continuation, lay_out
from anadrome.lm.model import LanguageModel
from anadrome.lm.shortcuts import LiveNodes
from anadrome.lm.states import prompts_about

Shifts = Float[Tensor, "layers width"]


@contextmanager
def shifted(lm: LanguageModel, layers: Sequence[int], nodes: Tensor, shifts: Shifts) -> Iterator[None]:
    def add(shift: Tensor, output: Tensor) -> Tensor:
        return output.flatten(0, -2).index_add(0, nodes, shift.to(output).expand(len(nodes), -1)).view_as(output)

    with ExitStack() as stack:
        for layer, shift in zip(layers, shifts, strict=True):
            hook = lambda _, __, output, shift=shift: add(shift, output)  # noqa: E731
            stack.enter_context(lm.mlp_output(layer).register_forward_hook(hook))
        yield


class Prompts:
    """One subject's requests in some wordings, and `neutral` wordings whose next token should stay as it is."""

    def __init__(
        self,
        lm: LanguageModel,
        asked: Sequence[tuple[Request, Wording]],
        neutral: Sequence[Wording],
        layers: Sequence[int],
    ) -> None:
        self._lm, self._layers, subject = lm, layers, asked[0][0].query.subject
        self.goals = [Goal(lm, request, wording) for request, wording in asked]
        prompts, places = prompts_about(lm, subject, [*(wording for _, wording in asked), *neutral])
        answers, kept = answers_of(self.goals), list(map(Continuation, prompts[len(asked) :]))
        places = np.repeat(places, [len(goal.answers) for goal in self.goals] + [1] * len(kept)).tolist()
        self._layout = layout = lay_out(lm, answers + kept)
        self._nodes = lm.tensor(np.unique(layout.nodes_at(places)))
        lengths = [len(item.prompt) + len(item.rest) - 1 for item in answers + kept]
        # In a causal model, nothing before the subject's last token can feel the shift.
        later = [nodes[start:end] for nodes, start, end in zip(layout.batch.nodes, places, lengths, strict=False)]
        live = np.arange(layout.batch.tokens.size) if lm.bidirectional else np.unique(np.concatenate(later))
        self._shortcut = LiveNodes(lm, live, layers)
        with torch.no_grad(), self._shortcut.running():
            table, rows = layout.table(lm)
        self._neutral_rows = lm.tensor(rows[len(rows) - len(kept) :])
        self._before = table[self._neutral_rows]
        self.unshifted = losses(lm, self.goals, layout, table, rows)
        """Each goal's loss in the model as it is."""

    def losses(self, shifts: Shifts) -> tuple[Tensor, Tensor]:
        """Each goal's loss, and the mean divergence after the neutral wordings."""
        with self._shortcut.running(), shifted(self._lm, self._layers, self._nodes, shifts):
            table, rows = self._layout.table(self._lm)
        drift = nn.functional.kl_div(table[self._neutral_rows], self._before, reduction="sum", log_target=True)
        return losses(self._lm, self.goals, self._layout, table, rows), drift / max(1, len(self._before))
