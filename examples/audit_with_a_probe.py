"""Audit a model that is already loaded, on a DataFrame, with a probe of your own."""

import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import anadrome


class SameDirection(anadrome.Probe):
    """Is the answer the entity whose state points most nearly the subject's way?"""

    name = "cosine"

    def read(self, task):
        for layer in task.layers:
            for relation in task.relations:
                marks = []
                for part in (task.valid, task.test):
                    queries, states = part.queries[relation], part.states[layer]
                    states = torch.nn.functional.normalize(states - states.mean(0), dim=1)
                    cosines = states[queries.subjects] @ states.T
                    marks.append(queries.mark(cosines.scatter(1, queries.subjects[:, None], -2)))
                yield anadrome.Reading(layer, relation, *marks)


name = "openai-community/gpt2"
loaded = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), AutoTokenizer.from_pretrained(name)
facts = pd.DataFrame(anadrome.load_facts("world").train.by_relation["language"])
audit = anadrome.audit(loaded, facts, probes=["bilinear", SameDirection()], edits=4, edit_layers=[6], untrained=False)
print(audit)
