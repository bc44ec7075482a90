"""Do the bilinear probe's matrices obey the facts' rules? Kim et al., section 4.3."""

from collections.abc import Iterator

import torch

from anadrome.probing.bilinear import fit_layer, mark
from anadrome.probing.task import Part, Probe, ProbeTask, Queries, Reading


class Transpose(Probe):
    """M_r' should answer the inverse of r."""

    name = "transpose"
    joins_relations = True

    def read(self, task: ProbeTask) -> Iterator[Reading]:
        for rule in task.facts.rules.inverses:
            if rule.relation not in task.relations or not set(rule.inverses) <= set(task.relations):
                continue
            valid, test = (_inverse_queries(part, rule.relation, rule.inverses) for part in (task.valid, task.test))
            label = f"{rule.relation}' = {' or '.join(rule.inverses)}"
            for layer in task.layers:
                fit = fit_layer(task, layer)
                matrix = fit.matrices[rule.relation].T
                yield Reading(layer, label, mark(fit.valid, matrix, valid), mark(fit.test, matrix, test))


def _inverse_queries(part: Part, relation: str, inverses: tuple[str, ...]) -> Queries:
    """The inverse facts of those who answer `relation`: the transpose of father says nothing of a mother's sons."""
    pairs = torch.cat([part.pairs[name] for name in inverses])
    return Queries.of(pairs[torch.isin(pairs[:, 0], part.pairs[relation][:, 1])], len(part.entities))


class Composition(Probe):
    """With the score s' M o, "first, then second" is M_first @ M_second."""

    name = "composition"
    joins_relations = True

    def read(self, task: ProbeTask) -> Iterator[Reading]:
        for rule in task.facts.rules.compositions:
            if not {rule.first, rule.second, rule.relation} <= set(task.relations):
                continue
            for layer in task.layers:
                fit = fit_layer(task, layer)
                matrix = fit.matrices[rule.first] @ fit.matrices[rule.second]
                valid = mark(fit.valid, matrix, task.valid.queries[rule.relation])
                test = mark(fit.test, matrix, task.test.queries[rule.relation])
                yield Reading(layer, f"{rule.first}, {rule.second} = {rule.relation}", valid, test)
