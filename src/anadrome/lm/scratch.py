"""Models with random weights. A new one is a GPT-NeoX, configured as in Kim et al., appendix A."""

from copy import deepcopy

import torch
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from anadrome.errors import UserError
from anadrome.lm.model import LanguageModel


def new_model(
    tokenizer: PreTrainedTokenizerBase,
    *,
    layers: int,
    width: int,
    heads: int,
    mlp_ratio: int = 4,
    activation: str = "gelu",
    dropout: float = 0.0,
    bidirectional: bool = False,
    context: int = 1024,
    seed: int = 0,
) -> PreTrainedModel:
    if width % (8 * heads):
        raise UserError(f"The width must be a multiple of 8 times the heads, and {width} with {heads} heads is not.")
    config = GPTNeoXConfig.from_dict(
        {
            "vocab_size": len(tokenizer),
            "hidden_size": width,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "intermediate_size": mlp_ratio * width,
            "hidden_act": activation,
            "max_position_embeddings": context,
            "use_parallel_residual": False,
            "hidden_dropout": dropout,
            "attention_dropout": dropout,
            "bos_token_id": tokenizer.bos_token_id,
            "eos_token_id": tokenizer.eos_token_id,
        }
        | ({"is_causal": False} if bidirectional else {})
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return GPTNeoXForCausalLM(config)


def untrained_twin(lm: LanguageModel, seed: int) -> LanguageModel:
    """A model of the same shape with random weights."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = type(lm.model)(deepcopy(lm.model.config))
    return LanguageModel(model.to(lm.device, lm.model.dtype), lm.tokenizer, lm.card, lm.facts, f"untrained {lm.name}")
