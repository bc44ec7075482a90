"""Which tokens of a sentence may be masked.

In a fact `A > B` and in its reverse `B < A`, A is the source and B the target. Of two inverse relations, the forward
one is that with more training facts, or else the one that comes first.
"""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from jaxtyping import Bool, Float, Int
from torch import Tensor

from anadrome.errors import UserError
from anadrome.facts.graph import Graph
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD
from anadrome.settings import Role
from anadrome.training.examples import Examples
from anadrome.training.token_loss import token_loss

ROLES: tuple[Role, ...] = get_args(Role)
SUBJECT, RELATION, OBJECT, OTHER = 0, 1, 2, -1
Mask = Bool[np.ndarray, "examples longest"]


class Parts:
    def __init__(
        self, lm: LanguageModel, examples: Examples, graph: Graph, roles: Sequence[Role], whole: bool = False
    ) -> None:
        """`whole` says that parts will be masked as wholes, which needs their spans."""
        self._everything = set(roles) == set(ROLES)
        if not examples.have_spans and (whole or not self._everything):
            raise UserError("Documents do not mark the parts of their facts. Leave out --masks and --masking parts.")
        self._opening = len(lm.opening)
        places = np.array(sorted({ROLES.index(role) for role in roles}))
        one_sided = ("source" in roles) != ("target" in roles)
        backward = backward_relations(graph) if one_sided else np.zeros(len(graph.relations), dtype=bool)
        self._allowed = np.where(backward[:, None], OBJECT - places, places)

    def of(self, examples: Examples) -> Int[np.ndarray, "examples longest"]:
        """Each token's part. The relation is what stands between the two names."""
        between = np.stack([examples.subjects[:, 1], examples.objects[:, 0]], axis=1)
        inside = [examples.within(spans) for spans in (examples.subjects, between, examples.objects)]
        return np.select(inside, [SUBJECT, RELATION, OBJECT], OTHER)

    def maskable(self, examples: Examples) -> Mask:
        """If every part may be masked, so may the words around them."""
        if self._everything:
            return np.asarray((examples.tokens != PAD) & (np.arange(examples.tokens.shape[1]) >= self._opening))
        return self.tokens_of(examples, self._allowed[examples.triples[:, 1]])

    def tokens_of(self, examples: Examples, parts: Int[np.ndarray, "examples parts"]) -> Mask:
        return np.asarray((self.of(examples)[:, :, None] == parts[:, None, :]).any(2))

    def choose(self, examples: Examples, rng: np.random.Generator) -> Int[np.ndarray, "examples parts"]:
        """Each example's allowed parts, in a random order."""
        return rng.permuted(self._allowed[examples.triples[:, 1]], axis=1)


def backward_relations(graph: Graph) -> Bool[np.ndarray, " relations"]:
    """Whether most facts of each relation are the reverse of a fact whose relation ranks before it."""
    order = sorted(graph.relations, key=lambda name: -len(graph.by_relation[name]))
    rank = {name: place for place, name in enumerate(order)}
    return np.array(
        [
            np.mean([any(rank[back.relation] < rank[name] for back in graph.reverses(fact)) for fact in facts]) > 0.5
            for name, facts in graph.by_relation.items()
        ]
    )


def pick(maskable: Mask, counts: Int[np.ndarray, " examples"], rng: np.random.Generator) -> Mask:
    """So many of each row's maskable tokens, at random."""
    turn = np.where(maskable, rng.random(maskable.shape), np.inf).argsort(1).argsort(1)
    return np.asarray(maskable & (turn < counts[:, None]))


def at_least_one(masked: Mask, maskable: Mask, rng: np.random.Generator) -> Mask:
    return np.asarray(masked | pick(maskable, np.where(masked.any(1), 0, 1), rng))


def fill_in(
    lm: LanguageModel,
    tokens: Int[np.ndarray, "examples longest"],
    masked: Mask,
    weights: Float[np.ndarray, "examples longest"],
) -> Tensor:
    """A bidirectional model's weighted loss on the masked tokens. A mask past a sentence's end has no target."""
    inputs = np.pad(np.where(masked, lm.mask, tokens), ((0, 0), (0, len(lm.closing))), constant_values=PAD)
    ends = (inputs != PAD).sum(1, keepdims=True)
    inputs[np.arange(len(inputs))[:, None], ends + np.arange(len(lm.closing))] = lm.closing
    batch, scored = lm.batch(inputs), np.nonzero(weights)
    return token_loss(lm, batch, batch.nodes[scored], tokens[scored], weights[scored])
