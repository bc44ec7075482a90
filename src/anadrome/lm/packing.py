"""Many short sequences in few rows. Causal sequences share their prefixes as a tree, so each is computed once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

PAD = -1
MIN_TREE_ROW = 48
EVEN = 0.85


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows for a model. A node is a position in the rows, counted row by row."""

    tokens: Int[np.ndarray, "rows length"]
    nodes: Int[np.ndarray, "sequences longest"]
    """The node of each token of each sequence, in the order given."""
    positions: Int[np.ndarray, "rows length"] | None = None
    visible: Bool[np.ndarray, "rows length length"] | Bool[np.ndarray, "rows length"] | None = None
    """What each node may attend to, or which nodes are not padding. None leaves it to the model."""
    owner_sizes: tuple[int, ...] = ()
    """How many consecutive nodes belong to each owner."""


def padded(sequences: Sequence[Sequence[int]]) -> Int[np.ndarray, "sequences longest"]:
    lengths = np.array([len(sequence) for sequence in sequences])
    matrix = np.full((len(lengths), lengths.max()), PAD)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = [token for sequence in sequences for token in sequence]
    return matrix


def stacked(*matrices: Int[np.ndarray, "_ _"]) -> Int[np.ndarray, "sequences longest"]:
    whole = np.full((sum(map(len, matrices)), max(matrix.shape[1] for matrix in matrices)), PAD)
    start = 0
    for matrix in matrices:
        whole[start : start + len(matrix), : matrix.shape[1]] = matrix
        start += len(matrix)
    return whole


def surrounded(
    sequences: Int[np.ndarray, "sequences longest"],
    opening: int,
    before: Sequence[int],
    after: Sequence[int],
    closing: int,
) -> Int[np.ndarray, "sequences longer"]:
    """`before` put in after each sequence's `opening` tokens, and `after` ahead of its `closing` ones."""
    count, extra = len(sequences), len(after)
    parts = sequences[:, :opening], np.tile(np.array(before, dtype=int), (count, 1)), sequences[:, opening:]
    wider = np.concatenate([*parts, np.full((count, extra), PAD)], axis=1)
    rows, ends = np.arange(count)[:, None], (wider != PAD).sum(1, keepdims=True) - closing
    wider[rows, ends + extra + np.arange(closing)] = wider[rows, ends + np.arange(closing)]
    wider[rows, ends + np.arange(extra)] = after
    return wider


def plain(
    sequences: Int[np.ndarray, "sequences longest"], owners: Int[np.ndarray, " sequences"] | None = None
) -> Batch:
    """One sequence a row, padded on the right. `owners` must not decrease."""
    real = sequences != PAD
    nodes = np.arange(sequences.size).reshape(sequences.shape)
    sizes = () if owners is None else tuple((np.bincount(owners) * sequences.shape[1]).tolist())
    return Batch(sequences.clip(0), nodes, None, None if real.all() else real, sizes)


def pack(
    sequences: Int[np.ndarray, "sequences longest"],
    causal: bool,
    owners: Int[np.ndarray, " sequences"] | None = None,
    row: int = MIN_TREE_ROW,
) -> Batch:
    """Rows in which each sequence sees only itself. Sequences with different `owners` share nothing.

    Rows have about `row` nodes or three sequences' worth: enough that sharing pays, while attention stays cheap.
    """
    count, longest = sequences.shape
    keys = sequences if owners is None else np.column_stack([owners, sequences])
    order = np.lexsort(keys.T[::-1]) if causal else np.argsort(np.zeros(count) if owners is None else owners)
    ordered = sequences[order]
    lengths = (ordered != PAD).sum(1)
    shared = np.zeros(count, dtype=int)
    if causal:
        same = np.logical_and.accumulate(keys[order[1:]] == keys[order[:-1]], axis=1)
        shared[1:] = np.minimum(same[:, -longest:].sum(1), lengths[1:])
    # Sequences of unequal lengths fill a long row better than a short one.
    most = max(row, 3 * (longest + 1)) if causal or lengths.mean() < EVEN * longest else longest
    total = int((lengths - shared).sum())
    starts = _row_starts(lengths, shared, min(most, total // math.ceil(total / most) + longest))
    shared[starts] = 0
    rows = np.searchsorted(starts, np.arange(count), side="right") - 1
    used = np.cumsum(lengths - shared) - (lengths - shared)
    used -= used[starts][rows]
    length = int((used + lengths - shared).max())
    first_node = rows * length + used
    depth = np.arange(longest)
    new = (depth >= shared[:, None]) & (depth < lengths[:, None])
    # A shared token takes the node of the sequence above it, and nodes only grow down a column.
    nodes = np.maximum.accumulate(np.where(new, (first_node - shared)[:, None] + depth, 0), axis=0)

    size = len(starts) * length
    sequence, position = np.nonzero(new)
    node = nodes[sequence, position]
    tokens, positions = np.zeros((2, size), dtype=int)
    tokens[node], positions[node] = ordered[sequence, position], position
    reach = position if causal else lengths[sequence] - 1
    visible = np.tile(np.eye(length, dtype=bool), (len(starts), 1))
    visible[node[:, None], np.where(depth <= reach[:, None], nodes[sequence], node[:, None]) % length] = True

    sizes: tuple[int, ...] = ()
    if owners is not None:
        bounds = np.append(first_node, size)[np.searchsorted(owners[order], np.arange(owners.max() + 2))]
        sizes = tuple(np.diff(bounds).tolist())
    shape = len(starts), length
    return Batch(
        tokens.reshape(shape), nodes[np.argsort(order)], positions.reshape(shape), visible.reshape(*shape, -1), sizes
    )


def _row_starts(lengths: np.ndarray, shared: np.ndarray, length: int) -> np.ndarray:
    total = np.cumsum(lengths - shared)
    # A row's first sequence pays for all its tokens again.
    following = np.searchsorted(total, total - lengths + length, side="right").tolist()
    starts = [0]
    while following[starts[-1]] < len(lengths):
        starts.append(following[starts[-1]])
    return np.array(starts)
