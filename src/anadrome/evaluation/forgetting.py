"""What a pretrained model loses: its loss on ordinary text, which no training and no editor is given."""

from importlib.resources import files

import numpy as np
import torch

from anadrome.evaluation.intervals import mean
from anadrome.lm.model import LanguageModel
from anadrome.lm.packing import PAD, padded
from anadrome.results import Forgetting

MASK_EVERY = 6


@torch.no_grad()
def ordinary_losses(lm: LanguageModel) -> np.ndarray:
    """Each passage's loss a token. A masked model predicts every sixth token, from another start in each passage."""
    passages = files(__package__).joinpath("ordinary.txt").read_text(encoding="utf-8").splitlines()
    tokens = padded([text.tokens + lm.closing for text in lm.encode(passages)])
    lengths, columns = (tokens != PAD).sum(1, keepdims=True), np.arange(tokens.shape[1])
    scored = (columns >= max(1, len(lm.opening))) & (columns < lengths - len(lm.closing))
    if lm.bidirectional:
        scored &= (columns + np.arange(len(tokens))[:, None]) % MASK_EVERY == 0
    inputs, losses = np.where(scored & lm.bidirectional, lm.mask, tokens), []
    with lm.evaluating():
        for part in np.array_split(np.arange(len(tokens)), min(len(tokens), 1 + tokens.size // lm.tokens_a_pass)):
            batch, (rows, places) = lm.batch(inputs[part]), np.nonzero(scored[part])
            logits = lm.run(batch, batch.nodes[rows, places - (not lm.bidirectional)]).float()
            each = torch.nn.functional.cross_entropy(logits, lm.tensor(tokens[part][rows, places]), reduction="none")
            losses.append(np.bincount(rows, each.cpu().numpy()) / np.bincount(rows))
    return np.concatenate(losses)


def forgetting(before: np.ndarray, after: np.ndarray) -> Forgetting:
    return Forgetting(float(before.mean()), float(after.mean()), mean(after - before))
