"""Relation matrices for fixed entity states, in closed form."""

import torch
from jaxtyping import Float, Int
from torch import Tensor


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
