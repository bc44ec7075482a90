"""Relation matrices for fixed entity states, in closed form."""

import torch
from jaxtyping import Float, Int
from torch import Tensor


class Ridge:
    """The M that minimises |X - A M A'|^2 + lambda |M|^2, as in Kim et al., appendix C.

    With A = U S V' and B = AV, that is M = V (B'XB / (s_i^2 s_j^2 + lambda)) V'. One decomposition serves every
    relation and every lambda. A `core` is the bracket: M in the basis V.
    """

    def __init__(self, entities: Float[Tensor, "entities width"]) -> None:
        exact = entities.double()
        # A'A gives V several times faster than an SVD does, unless it is the larger matrix.
        wide = len(exact) < exact.shape[1]
        basis = torch.linalg.svd(exact, full_matrices=False)[2].T if wide else torch.linalg.eigh(exact.T @ exact)[1]
        self.basis: Tensor = basis.to(entities.dtype)
        self.coordinates: Tensor = (exact @ basis).to(entities.dtype)
        squares = self.coordinates.square().sum(0)
        self._products = torch.outer(squares, squares)
        self.scale = float(squares.mean()) ** 2
        """The mean of s_i^2 s_j^2, which lambda is added to."""

    def rotate(self, pairs: Int[Tensor, "facts 2"]) -> Float[Tensor, "rank rank"]:
        """B'XB for the adjacency matrix X of some (subject, object) pairs, which is never built."""
        return self.coordinates[pairs[:, 0]].T @ self.coordinates[pairs[:, 1]]

    def core(self, rotated: Float[Tensor, "rank rank"], penalty: float) -> Float[Tensor, "rank rank"]:
        return rotated / (self._products + penalty)

    def matrix(self, pairs: Int[Tensor, "facts 2"], penalty: float) -> Float[Tensor, "width width"]:
        return self.basis @ self.core(self.rotate(pairs), penalty) @ self.basis.T
