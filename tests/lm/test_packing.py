import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from anadrome.lm.packing import pack, padded

SEQUENCES = st.lists(st.lists(st.integers(5, 8), min_size=1, max_size=6), min_size=1, max_size=25)


@given(SEQUENCES, st.booleans(), st.integers(6, 14), st.booleans())
def test_each_node_sees_exactly_its_own_sequence(sequences, causal, length, owned):
    owners = np.arange(len(sequences)) // 4 if owned else None
    batch = pack(padded(sequences), causal, owners, length)
    length = batch.tokens.shape[1]
    for index, (sequence, nodes) in enumerate(zip(sequences, batch.nodes, strict=True)):
        nodes = nodes[: len(sequence)]
        assert batch.tokens.ravel()[nodes].tolist() == sequence
        assert batch.positions.ravel()[nodes].tolist() == list(range(len(sequence)))
        for position, node in enumerate(nodes):
            seen = node // length * length + np.flatnonzero(batch.visible.reshape(-1, length)[node])
            assert seen.tolist() == nodes[: position + 1 if causal else None].tolist()
        if owned:
            assert set(np.repeat(range(len(batch.owner_sizes)), batch.owner_sizes)[nodes]) == {owners[index]}


def test_a_prefix_is_stored_once():
    assert pack(padded([[1, 2, 3], [4], [1, 2, 5], [1, 2]]), causal=True).tokens.tolist() == [[1, 2, 3, 5, 4]]


@pytest.mark.parametrize(
    "architecture", ["gpt_neox", "gpt2", "gptj", "bloom", "llama", "mistral", "qwen3", "gemma2", "bert", "roberta"]
)
@pytest.mark.parametrize("longest", [5, 9])
def test_the_packed_pass_equals_the_plain_one(random_lm, architecture, longest):
    lm, rng = random_lm(architecture), np.random.default_rng(0)
    sequences = [rng.integers(5, 8, rng.integers(1, longest + 1)).tolist() for _ in range(40)]
    matrix = padded(sequences)
    batch = lm.batch(matrix)
    plain = torch.cat([lm.model(torch.tensor([sequence])).logits[0] for sequence in sequences])
    torch.testing.assert_close(lm.run(batch, batch.nodes[matrix >= 0]), plain, atol=1e-4, rtol=1e-4)
    falls_back = architecture in ("bloom", "roberta") or (architecture == "mistral" and longest > 6)
    assert (batch.positions is None) == falls_back
