"""`coupled`: both directions of a fact go through one code for each entity.

An entity's code p is the direction of its name's state in the middle of the model. The model is trained to answer
in three stages, each by a loss of its own, so that none of them can learn a fact by rote:

1. Bilinear. p_s' M_r p_o must pick the object, and the subject too, among the entities of the batch.
2. Pointer. Higher up, the state that predicts the answer must be the object's code.
3. Spelling. The top layers must spell the name from that state alone. Its gradient stops there, and it is moved
   to another query's prompt, so that the prompt says nothing about the answer.

Only training facts are used, and no rules. The M_r are dropped afterwards, which leaves an ordinary causal model.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded, tree_row
from anadrome.lm.states import name_tokens
from anadrome.training.examples import Examples
from anadrome.training.objectives.base import Objective, Recipe
from anadrome.training.objectives.ntp import Targets, sample_tails


class Coupled(Objective):
    name = "coupled"
    trains_bilinear = True
    recipe = Recipe(layers=4, epochs=400, batch=240, lr=5e-3, weight_decay=0.5)

    def __init__(
        self,
        sharpness=16.0,
        pull=10.0,
        direct=3.0,
        swap=0.5,
        noise=0.2,
        rank=0,
        spell=2.0,
        both=1.0,
        ent=0.0,
        tie=0.0,
        tails=0.125,
        el=0,
        al=0,
    ) -> None:
        super().__init__()
        vars(self).update({k: v for k, v in locals().items() if k not in ("self", "__class__")})

    def prepare(self, lm: LanguageModel, examples: Examples, graph: Graph) -> None:
        depth = len(lm.blocks)
        self.code_layer, self.answer_layer = self.el or depth // 2, self.al or depth - max(1, depth // 4)
        self.rank = self.rank or lm.width
        self.relations = nn.Parameter(0.1 * torch.eye(self.rank).repeat(len(graph.relations), 1, 1))
        self.mix = nn.Parameter(torch.zeros(len(graph.relations), len(graph.relations)))
        self.names = padded(name_tokens(lm, graph.entities))
        self.row = tree_row(int(examples.objects[:, 0].max() + (examples.lengths - examples.objects[:, 0]).max()))

    def loss(self, lm: LanguageModel, examples: Examples, rng: np.random.Generator) -> Tensor:
        count = len(examples)
        starts = examples.objects[:, 0]
        prompts = np.where(np.arange(examples.tokens.shape[1]) < starts[:, None], examples.tokens, PAD)
        _, first, query = np.unique(
            prompts.view(f"V{prompts[0].nbytes}").ravel(), return_index=True, return_inverse=True
        )
        moved = rng.permutation(len(first))
        host = first[moved][query]
        own = sample_tails(examples, self.tails, rng)
        columns = np.arange(int(starts.max() + (examples.lengths - starts).max()))
        source = (columns - starts[host][:, None] + starts[:, None]).clip(0, own.tokens.shape[1] - 1)
        in_prompt = columns < starts[host][:, None]
        in_answer = ~in_prompt & (columns < (starts[host] + examples.lengths - starts)[:, None])
        rows = np.arange(count)[:, None]
        tokens = np.where(
            in_prompt,
            own.tokens[host[:, None], columns.clip(max=own.tokens.shape[1] - 1)],
            np.where(in_answer, own.tokens[rows, source], PAD),
        )
        targets = Targets(tokens, np.where(in_answer, own.weights[rows, source].clip(max=1), 0))

        entities, ends = np.unique(examples.triples[:, ::2], return_inverse=True)
        names = self.names[entities]
        inputs = targets.inputs
        sequences = np.full((count + len(names), max(inputs.shape[1], names.shape[1])), PAD)
        sequences[:count, : inputs.shape[1]], sequences[count:, : names.shape[1]] = inputs, names
        batch = lm.batch(sequences, length=self.row)
        name_nodes = lm.tensor(batch.nodes[count + np.arange(len(names)), (names != PAD).sum(1) - 1])
        hosts = batch.nodes[first, starts[host[first]] - 1]
        slots = lm.tensor(hosts[np.argsort(moved)])
        subjects, objects = lm.tensor(ends.reshape(-1, 2).T)
        relations, queries = lm.tensor(examples.triples[:, 1]), lm.tensor(query)
        seen = {}

        def read_codes(states: Tensor) -> None:
            seen["codes"] = normalize(states.index_select(0, name_nodes), dim=-1)

        def interchange(states: Tensor) -> Tensor:
            answers = states.index_select(0, slots)
            seen["pointers"] = normalize(answers, dim=-1)
            codes = seen["codes"].detach().clone()
            codes[:, self.rank :] = 0
            ideal = normalize(torch.zeros_like(answers).index_add(0, queries, codes[objects]), dim=-1)
            given = torch.where(torch.rand(len(answers), 1) < self.swap, ideal, seen["pointers"].detach())
            given = given + self.noise * lm.width**-0.5 * torch.randn_like(given)
            return states.index_copy(0, lm.tensor(hosts), given * answers.detach().norm(dim=-1, keepdim=True))

        with lm.watching(self.code_layer, read_codes), lm.watching(self.answer_layer, interchange):
            loss = self.spell * targets.loss(lm, batch) / count
        codes = normalize(seen["codes"][:, : self.rank], dim=-1)

        def pick(guesses: Tensor, right: Tensor, pull: float) -> Tensor:
            cosines = guesses @ codes.T
            return (
                cross_entropy(self.sharpness * cosines, right) + pull * (1 - cosines.gather(1, right[:, None])).mean()
            )

        def through(matrices: Tensor, sources: Tensor) -> Tensor:
            return normalize((codes @ matrices).flatten(0, 1).index_select(0, relations * len(codes) + sources), dim=-1)

        matrices = self.matrices()
        loss = loss + pick(through(matrices, subjects), objects, self.direct)
        loss = loss + self.both * pick(through(matrices.mT, objects), subjects, 0)
        loss = loss + pick(seen["pointers"].index_select(0, queries)[:, : self.rank], objects, self.pull)
        return loss + self.ent * (1 - seen["codes"][:, : self.rank].norm(dim=-1)).mean()

    def matrices(self):
        return (
            self.relations + self.tie * (self.mix @ self.relations.mT.flatten(1)).view_as(self.relations)
            if self.tie
            else self.relations
        )
