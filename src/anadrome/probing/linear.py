"""The linear probe of Hernandez et al., as in Kim et al., equation 1.

    W = beta * mean(J_i),  b = mean(o_i - J_i s_i),  J_i = d o_i / d s_i

s is the stream at the subject's last token, and o the last block's output where the answer is predicted.
W s + b is read out by the model's own head, and is right if it gives the first token of an answer.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool
from torch import Tensor

from anadrome.evaluation.matching import Question, pose
from anadrome.facts.graph import Query
from anadrome.lm.continuations import next_slot
from anadrome.lm.encoding import Tokens
from anadrome.lm.jacobians import Jacobians
from anadrome.lm.shortcuts import read_out
from anadrome.lm.states import states_at, subject_prompts
from anadrome.probing.task import Marks, Part, Probe, ProbeTask, Reading
from anadrome.progress import track

BETAS = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0)
EXAMPLES, EXAMPLES_OF_PRETRAINED = 10, 5


@dataclass(frozen=True)
class _Prediction:
    """First tokens for the validation and test queries, under the beta that did best on the former."""

    layer: int
    examples: int
    beta: float
    valid: Tensor
    test: Tensor


class Linear(Probe):
    name = "linear"

    def __init__(self, examples: Sequence[int] = (), betas: Sequence[float] = BETAS) -> None:
        self.examples, self.betas = tuple(sorted(examples)), tuple(betas)

    def for_untrained(self) -> Probe:
        """A random head names no answers whatever map it is given, so the sweeps would only double the time."""
        return type(self)((1,), (1.0,))

    def read(self, task: ProbeTask) -> Iterator[Reading]:
        for relation in track(task.relations, "linear probe", len(task.relations)):
            # The map owes nothing to the labels, so the shuffled control marks the very same predictions.
            key = self.name, relation, self.examples, self.betas
            for found in task.remember(key, lambda r=relation: list(self._predict(task, r)), uses_labels=False):  # type: ignore[misc]
                valid = self._mark(task, task.valid, relation, found.valid)
                marks = valid, self._mark(task, task.test, relation, found.test)
                yield Reading(found.layer, relation, *marks, f"beta {found.beta:g}, n {found.examples}")
                if len(self.examples) > 1:
                    yield Reading(found.layer, relation, *marks, f"beta {found.beta:g}", found.examples)

    def _predict(self, task: ProbeTask, relation: str) -> Iterator[_Prediction]:
        lm = task.lm
        sizes = self.examples or (EXAMPLES if lm.from_scratch else EXAMPLES_OF_PRETRAINED,)
        inputs = _inputs(task, task.fit, relation)
        inputs = random.Random(0).sample(inputs, len(inputs))[: sizes[-1]]
        subjects = _states(task, inputs)
        outputs = states_at(lm, [tokens for tokens, _, _ in inputs], [slot for _, _, slot in inputs])[-1]
        valid, test = (_subject_states(task, part, relation) for part in (task.valid, task.test))
        total = torch.zeros(())
        for count, example in enumerate(inputs, 1):
            total = total + Jacobians(lm, *example).times(torch.cat([subjects[:, [count - 1]], valid, test], 1)[:-1])
            if count not in sizes and count < len(inputs):
                continue
            own, mapped_valid, mapped_test = (total / count).split([1, valid.shape[1], test.shape[1]], dim=1)
            biases, betas = outputs[:count].mean(0) - own, torch.tensor(self.betas)
            tried = read_out(lm, betas[:, None, None] * mapped_valid[:, None] + biases[:, None])
            merits = [[self._mark(task, task.valid, relation, said).mean for said in layer] for layer in tried]
            best = torch.tensor(merits).argmax(1)
            tested = read_out(lm, betas[best, None, None] * mapped_test + biases)
            for layer, index in enumerate(best.tolist()):
                yield _Prediction(layer, count, self.betas[index], tried[layer, index], tested[layer])

    def _mark(self, task: ProbeTask, part: Part, relation: str, predicted: Tensor) -> Marks:
        queries = part.queries[relation]
        return Marks(queries.subjects, (queries.right & self._names(task, part, relation, predicted)).any(1).float())

    def _names(self, task: ProbeTask, part: Part, relation: str, predicted: Tensor) -> Bool[Tensor, "queries entities"]:
        """Which entities each predicted token stands for."""

        def first_tokens() -> Tensor:
            question = Question.about(Query(part.entities[0], relation), task.facts, part.entities)
            return torch.tensor([tokens[0] for tokens in pose(task.lm, [question])[0].answers])

        firsts = task.remember(("first tokens", part.entities[0], relation), first_tokens, uses_labels=False)
        return firsts == predicted[:, None]


class LinearByPrefix(Linear):
    """Under the laxer rule of Hernandez et al.: a token counts if the answer starts with it, in any case."""

    name = "linear-prefix"

    def _names(self, task: ProbeTask, part: Part, relation: str, predicted: Tensor) -> Bool[Tensor, "queries entities"]:
        said = [task.lm.decode([token]).strip().lower() for token in predicted.tolist()]
        starts = [[bool(start) and name.lower().startswith(start) for name in part.entities] for start in said]
        return torch.tensor(starts, dtype=torch.bool).view(len(said), len(part.entities))


def _inputs(task: ProbeTask, part: Part, relation: str) -> list[tuple[Tokens, int, int]]:
    """Each query's tokens, the place of its subject's last token, and the place that predicts the answer."""
    names = [part.entities[index] for index in part.queries[relation].subjects]
    prompts, places = subject_prompts(task.lm, [(name, task.facts.asking(Query(name, relation))) for name in names])
    slots = (next_slot(task.lm, prompt) for prompt in prompts)
    return [(tokens, place, slot) for (tokens, slot), place in zip(slots, places, strict=True)]


def _subject_states(task: ProbeTask, part: Part, relation: str) -> Tensor:
    subjects = part.queries[relation].subjects
    # A causal model has not read past a subject that opens its sentence, so the state is that of the name alone.
    alone = task.lm.from_scratch and not (task.lm.bidirectional or task.facts.wording(relation).before)
    if alone or not len(subjects):
        return part.states[:, subjects]
    return _states(task, _inputs(task, part, relation))


def _states(task: ProbeTask, inputs: list[tuple[Tokens, int, int]]) -> Tensor:
    return states_at(task.lm, [tokens for tokens, _, _ in inputs], [place for _, place, _ in inputs])
