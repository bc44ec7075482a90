"""An objective, a probe and an editor of your own, beside the built-in ones."""

import torch

import anadrome


class AnswersOnly(anadrome.Objective):
    """Next-token loss on the answer alone."""

    name = "answers-only"

    def loss(self, lm, examples, rng):
        tokens = lm.tensor(examples.tokens)
        in_prompt = torch.arange(tokens.shape[1], device=lm.device) < lm.tensor(examples.objects[:, :1])
        return lm.model(tokens.clamp(min=0), labels=tokens.masked_fill(in_prompt | (tokens < 0), -100)).loss


class Nearest(anadrome.Probe):
    """Is the answer simply the entity most like the subject?"""

    name = "nearest"

    def read(self, task):
        for layer in task.layers:
            for relation in task.relations:
                marks = []
                for part in (task.valid, task.test):
                    queries, states = part.queries[relation], part.states[layer]
                    distances = torch.cdist(states[queries.subjects], states)
                    marks.append(queries.mark(-distances.scatter(1, queries.subjects[:, None], torch.inf)))
                yield anadrome.Reading(layer, relation, *marks)


class SwapFirstNames(anadrome.Editor):
    """Swaps two names in the output layer. It often takes, and the report shows that it does not carry."""

    name = "swap"

    def edits(self, lm, requests, facts, layer):
        weight = lm.model.get_output_embeddings().weight
        path = next(name for name, other in lm.model.named_parameters() if other is weight)
        for request in requests:
            old, new = (text.tokens[1] for text in lm.encode([request.old[0], request.new[0]]))
            change = torch.zeros_like(weight)
            change[old], change[new] = weight[new] - weight[old], weight[old] - weight[new]
            yield anadrome.Edit(lm, {path: change})


trained = anadrome.train("family", size=12, objective=AnswersOnly(), layers=2, steps=300, batch=60)
audit = anadrome.audit(trained, probes=["bilinear", Nearest()], editor=SwapFirstNames(), edits=10)
print(audit)
