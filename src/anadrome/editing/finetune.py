"""The editor of Kim et al., section 4.4: Adam on one MLP output layer until the new answer is likely.

Independent edits share each pass through the model. Each has a change of its own, added to its own nodes only,
and stops at its own step, so it comes out as it would alone.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from anadrome.editing.edit import Edit, Editor
from anadrome.editing.goals import Goal, answers_of, losses
from anadrome.facts.factset import FactSet
from anadrome.facts.requests import Request
from anadrome.lm.anatomy import Projection
from anadrome.lm.continuations import Layout, lay_out
from anadrome.lm.model import LanguageModel

PAPER_RATE, PAPER_WIDTH = 4e-4, 896
FLOATS_A_GROUP = 2**25


class FineTune(Editor):
    name = "finetune"
    stays_in_layer = True
    whole_answer = True

    def __init__(self, lr: float | None = None, steps: int = 50, stop_at: float = 0.2) -> None:
        """By default `lr` is the paper's at the paper's width, and larger for narrower models, which need it."""
        self.lr, self.steps, self.stop_at = lr, steps, stop_at

    def edits(self, lm: LanguageModel, requests: Sequence[Request], facts: FactSet, layer: int) -> Iterator[Edit]:
        projection = lm.mlp_output(layer)
        path = lm.path_of(projection)
        size = max(1, FLOATS_A_GROUP // projection.weight.numel())
        for start in range(0, len(requests), size):
            group = requests[start : start + size]
            goals = [Goal(lm, request, facts.wording(request.query.relation), self.whole_answer) for request in group]
            for change in self._tune(lm, projection, goals):
                yield Edit(lm, {f"{path}.{name}": value.detach() for name, value in change.items()})

    def _tune(self, lm: LanguageModel, projection: Projection, goals: list[Goal]) -> list[dict[str, Tensor]]:
        changes = [
            {
                name: torch.zeros_like(w, dtype=torch.float32, requires_grad=True)
                for name, w in projection.named_parameters()
            }
            for _ in goals
        ]
        rate = self.lr or PAPER_RATE * math.sqrt(max(1.0, PAPER_WIDTH / lm.width))
        optimizer = torch.optim.Adam([value for change in changes for value in change.values()], rate, fused=True)
        active, layout = list(range(len(goals))), None

        def add_changes(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            assert layout
            shares = inputs[0].flatten(0, -2).float().split(layout.batch.owner_sizes)
            added = [_project(projection, share, changes[index]) for index, share in zip(active, shares, strict=True)]
            return output + torch.cat(added).view_as(output).to(output.dtype)

        for _ in range(self.steps):
            layout = layout or _lay_out(lm, [goals[index] for index in active])
            with torch.enable_grad(), projection.register_forward_hook(add_changes):
                each = losses(lm, [goals[index] for index in active], layout, *layout.table(lm))
                each.sum().backward()
            going = (each >= self.stop_at).tolist()
            for index, goes in zip(active, going, strict=True):
                for value in changes[index].values():
                    value.grad = value.grad if goes else None
            optimizer.step()
            optimizer.zero_grad()
            if not all(going):
                active, layout = [index for index, goes in zip(active, going, strict=True) if goes], None
            if not active:
                break
        return changes


class PaperFineTune(FineTune):
    """The paper's exact setting: its rate at any width, and no loss on the ending that both names share.

    Small models often lose the family name after such an edit, which is why it is not the default.
    """

    name = "finetune-paper"
    whole_answer = False

    def __init__(self, lr: float = PAPER_RATE, steps: int = 50, stop_at: float = 0.2) -> None:
        super().__init__(lr, steps, stop_at)


def _lay_out(lm: LanguageModel, goals: list[Goal]) -> Layout:
    return lay_out(lm, answers_of(goals), [owner for owner, goal in enumerate(goals) for _ in goal.answers])


def _project(projection: Projection, inputs: Tensor, change: dict[str, Tensor]) -> Tensor:
    weight = change["weight"] if isinstance(projection, nn.Linear) else change["weight"].T
    return nn.functional.linear(inputs, weight, change.get("bias"))
