"""RESCAL (Nickel et al., 2011): a fact (s, r, o) scores a_s' M_r a_o."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

ROUNDS = 25


class Ridge:
    """The M that minimises |X - A M A'|^2 + lambda |M|^2, as in Kim et al., appendix C.

    With A = U S V', that is M = V (P * U'XU) V', where P_ij = s_i s_j / (s_i^2 s_j^2 + lambda). One SVD serves
    every relation and every lambda. A `core` is the bracket: M in the basis V.
    """

    def __init__(self, entities: Float[Tensor, "entities width"]) -> None:
        left, values, right = torch.linalg.svd(entities.double(), full_matrices=False)
        self._left: Tensor = left.to(entities.dtype)
        self.basis: Tensor = right.T.to(entities.dtype)
        self._products = torch.outer(values, values).to(entities.dtype)
        self.scale = float(values.square().mean() ** 2)
        """The mean of s_i^2 s_j^2, which lambda is added to."""

    def rotate(self, pairs: Int[Tensor, "facts 2"]) -> Float[Tensor, "rank rank"]:
        """U'XU for the adjacency matrix X of some (subject, object) pairs, which is never built."""
        return self._left[pairs[:, 0]].T @ self._left[pairs[:, 1]]

    def core(self, rotated: Float[Tensor, "rank rank"], penalty: float) -> Float[Tensor, "rank rank"]:
        return rotated * self._products / (self._products**2 + penalty)

    def matrix(self, pairs: Int[Tensor, "facts 2"], penalty: float) -> Float[Tensor, "width width"]:
        return self.basis @ self.core(self.rotate(pairs), penalty) @ self.basis.T


def factorise(
    pairs: Sequence[Int[Tensor, "_ 2"]], entities: int, rank: int, penalty: float
) -> tuple[Float[Tensor, "entities rank"], Float[Tensor, "relations rank rank"]]:
    """Entity vectors and relation matrices, by alternating least squares."""
    vectors = torch.randn(entities, rank, generator=torch.Generator().manual_seed(0))
    for round_ in range(ROUNDS + 1):
        ridge = Ridge(vectors)
        matrices = torch.stack([ridge.matrix(relation, penalty) for relation in pairs])
        if round_ == ROUNDS:
            break
        pull, gram = torch.zeros_like(vectors), vectors.T @ vectors
        for (subjects, objects), matrix in zip((relation.T for relation in pairs), matrices, strict=True):
            pull.index_add_(0, subjects, vectors[objects] @ matrix.T).index_add_(0, objects, vectors[subjects] @ matrix)
        spread = (matrices @ gram @ matrices.mT + matrices.mT @ gram @ matrices).sum(0)
        vectors = torch.linalg.solve(spread + penalty * torch.eye(rank), pull.T).T
    return vectors, matrices
