"""The peer's side of `linear`. It runs in its own environment, and so cannot import anadrome."""

import numpy as np
import torch
from linear_relational import Prompt
from linear_relational.training.train_lre import train_lre
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.side import Rounds, timed


def jacobians(name: str, text: str, subject: str, answer: str) -> Rounds:
    model = AutoModelForCausalLM.from_pretrained(name).eval().requires_grad_(False)
    model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    tokenizer, last = AutoTokenizer.from_pretrained(name), model.config.n_layer - 1
    prompts = [Prompt(text, answer, subject)]

    def at(layer: int) -> np.ndarray:
        lre = train_lre(model, tokenizer, "transformer.h.{num}", "relation", layer, last, prompts, "first_token")
        return lre.weight.cpu().numpy()

    return timed(lambda: np.stack([at(layer) for layer in range(last)]))
