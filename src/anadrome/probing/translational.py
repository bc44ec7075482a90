"""The translational probe of Kim et al., equation 2: s + v_r should be nearest to o, where v_r = mean(o - s)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from anadrome.probing.task import Marks, Part, Probe, ProbeTask, Reading


class Translational(Probe):
    name = "translational"

    def read(self, task: ProbeTask) -> Iterator[Reading]:
        for layer in task.layers:
            for relation in task.relations:
                subjects, objects = task.fit.states[layer][task.fit.pairs[relation].T]
                offset = (objects - subjects).mean(0)
                valid, test = (_mark(part, layer, relation, offset) for part in (task.valid, task.test))
                yield Reading(layer, relation, valid, test)


def _mark(part: Part, layer: int, relation: str, offset: Tensor) -> Marks:
    queries = part.queries[relation]
    # Centred, or the states' large common part would swamp the differences in float32.
    states = part.states[layer] - part.states[layer].mean(0)
    nearness = -torch.cdist(states[queries.subjects] + offset, states)
    nearness[torch.arange(len(nearness)), queries.subjects] = -torch.inf
    return queries.mark(nearness)
