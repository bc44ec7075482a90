"""Reading a model's internal states."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from anadrome.facts.compact import family_first
from anadrome.facts.graph import Fact
from anadrome.facts.wording import Wording
from anadrome.lm.encoding import Tokens
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import padded


def name_tokens(lm: LanguageModel, names: Sequence[str]) -> list[Tokens]:
    """Each name as it starts a sentence, where a full stop of its own does not close the text.

    A pretrained model keeps its first position as a sink for attention, so no name may stand there.
    """
    names = list(map(family_first, names)) if lm.compact else names
    if not lm.opening:
        return [(lm.separator, *name) for name in answer_tokens(lm, names)]
    encoded = lm.encode([f"{name} " for name in names])
    return [text.tokens[: text.locate((0, len(name)))[1]] for name, text in zip(names, encoded, strict=True)]


def answer_tokens(lm: LanguageModel, names: Sequence[str]) -> list[Tokens]:
    """Each name as it stands after another word."""
    encoded = lm.encode([f"a {name} " for name in names])
    return [text.tokens[slice(*text.locate((2, 2 + len(name))))] for name, text in zip(names, encoded, strict=True)]


def prompts_about(lm: LanguageModel, name: str, wordings: Sequence[Wording]) -> tuple[list[Tokens], list[int]]:
    return subject_prompts(lm, [(name, wording) for wording in wordings])


def subject_prompts(lm: LanguageModel, asked: Sequence[tuple[str, Wording]]) -> tuple[list[Tokens], list[int]]:
    """The prompt of each wording with its name as the subject, and the place of the name's last token."""
    texts = [wording.state(Fact(name, "", "x")) for name, wording in asked]
    prompts, places = [], []
    for text, encoded in zip(texts, lm.encode([text.text for text in texts]), strict=True):
        assert text.subject and text.object
        prompts.append(encoded.tokens[: encoded.locate(text.object)[0]])
        places.append(encoded.locate(text.subject)[1] - 1)
    return prompts, places


def passes(lm: LanguageModel, sequences: Sequence[Tokens], positions: Sequence[int]) -> Iterator[Tensor]:
    """Run the sequences a batch at a time. After each pass, give the nodes of its sequences' `positions`."""
    step = max(1, lm.tokens_a_pass // max(map(len, sequences)))
    for start in range(0, len(sequences), step):
        batch = lm.batch(padded(sequences[start : start + step]))
        nodes = batch.nodes[np.arange(len(batch.nodes)), positions[start : start + step]]
        with torch.no_grad():
            lm.run(batch, nodes[:1])
        yield torch.from_numpy(nodes)


def states_at(
    lm: LanguageModel, sequences: Sequence[Tokens], positions: Sequence[int]
) -> Float[Tensor, "layers sequences width"]:
    """The residual stream at one position of each sequence: the embedding, then each block's output."""
    with lm.recording() as recorded:
        return _gathered(recorded, passes(lm, sequences, positions))


def activations_at(
    lm: LanguageModel, sequences: Sequence[Tokens], positions: Sequence[int]
) -> Float[Tensor, "layers sequences units"]:
    """Each block's MLP activations, after the nonlinearity, at one position of each sequence."""
    with recording_inputs({layer: lm.mlp_output(layer) for layer in range(1, len(lm.blocks) + 1)}) as seen:
        return _gathered(seen, passes(lm, sequences, positions))


@contextmanager
def recording_inputs(parts: Mapping[int, nn.Module]) -> Iterator[dict[int, Tensor]]:
    """What each part was given in the latest pass, as (nodes, size), under the part's key."""
    seen: dict[int, Tensor] = {}
    with ExitStack() as stack:
        for key, part in parts.items():
            record = lambda _, inputs, key=key: seen.update({key: inputs[0].flatten(0, -2)})  # noqa: E731
            stack.enter_context(part.register_forward_pre_hook(record))
        yield seen


def _gathered(seen: dict[int, Tensor], passes: Iterator[Tensor]) -> Tensor:
    return torch.cat(
        [torch.stack([states[nodes].float().cpu() for states in seen.values()]) for nodes in passes], dim=1
    )


def entity_inputs(lm: LanguageModel, names: Sequence[str]) -> tuple[list[Tokens], list[int]]:
    """An entity is read at the last token of its name alone."""
    tokens = name_tokens(lm, names)
    return [name + lm.closing for name in tokens], [len(name) - 1 for name in tokens]


def entity_states(lm: LanguageModel, names: Sequence[str]) -> Float[Tensor, "layers entities width"]:
    return states_at(lm, *entity_inputs(lm, names))
