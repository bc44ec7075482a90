"""Text that a causal model writes by itself."""

import torch
from jaxtyping import Int
from torch import Tensor

from anadrome.lm.model import LanguageModel


def sample(lm: LanguageModel, starts: Int[Tensor, "rows start"], tokens: int, top_k: int, seed: int) -> Tensor:
    """Each row with `tokens` more. The caller's random state is left as it was."""
    options = {"do_sample": True, "top_k": top_k, "min_new_tokens": tokens, "max_new_tokens": tokens}
    starts = starts.to(lm.device)
    with torch.random.fork_rng([lm.device] if lm.device.type == "cuda" else []):
        torch.manual_seed(seed)
        rows: Tensor = lm.model.generate(  # type: ignore[operator]
            starts, attention_mask=torch.ones_like(starts), pad_token_id=lm.separator, **options
        )
    return rows.cpu()
