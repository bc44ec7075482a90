import os
import random
import tempfile
from functools import cache

# Tests run side by side, one to a core.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["HF_ASSETS_CACHE"] = tempfile.mkdtemp(prefix="anadrome-tests-")

import pytest
import torch
import transformers
from hypothesis import settings

import anadrome
from anadrome import Fact, FactSet, Graph
from anadrome.facts.english import forward_guess
from anadrome.facts.generators.family import family
from anadrome.facts.wording import Text, Wording
from anadrome.lm.model import LanguageModel
from anadrome.lm.tokenizer import build_tokenizer
from anadrome.results import ModelCard

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

IDS = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
WIDER = {"intermediate_size": 128, "initializer_range": 0.1}
SHAPE = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
GATED = SHAPE | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "gpt_neox": SHAPE | {"intermediate_size": 48},
    "gpt2": SHAPE,
    "gptj": SHAPE | {"rotary_dim": 4},
    "bloom": SHAPE,
    "falcon": SHAPE,
    "llama": GATED,
    "mistral": GATED | {"sliding_window": 6},
    "qwen3": GATED,
    "gemma2": GATED,
    "phi3": GATED,
    "bert": SHAPE | {"intermediate_size": 48},
    "roberta": SHAPE | {"intermediate_size": 48},
}


@pytest.fixture(scope="session")
def facts():
    return family(8).worded(lambda relation: [Wording.terse(relation)])


@pytest.fixture(scope="session")
def random_lm(facts):
    """Builds a tiny model of any architecture, with weights large enough that its answers vary."""
    tokenizer = build_tokenizer(facts.training_texts())

    def build(architecture="gpt_neox"):
        config = transformers.AutoConfig.for_model(
            architecture, vocab_size=len(tokenizer), initializer_range=0.2, **IDS, **ARCHITECTURES[architecture]
        )
        kind = transformers.AutoModelForMaskedLM if "bert" in architecture else transformers.AutoModelForCausalLM
        torch.manual_seed(0)
        card = ModelCard("mlm", from_scratch=False, mask_window=1) if "bert" in architecture else None
        return LanguageModel(kind.from_config(config).eval(), tokenizer, card, name=architecture)

    return build


@pytest.fixture(scope="session")
def pairs():
    stated = [Fact(f"land{n}", "capital", f"town{n}") for n in range(24)]
    return FactSet(Graph(stated), name="towns").worded(lambda relation: [forward_guess(relation)])


@pytest.fixture(scope="session")
def pretrained(pairs):
    """Builds a tiny model that knows `pairs` forward only, and has no record of it."""
    texts = [text.text for text in pairs.training_texts()]
    tokenizer = build_tokenizer(map(Text, texts))

    @cache
    def build(architecture="gpt2"):
        config = transformers.AutoConfig.for_model(
            architecture, vocab_size=len(tokenizer), **IDS, **ARCHITECTURES[architecture] | WIDER
        )
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        optimizer, rng = torch.optim.Adam(model.parameters(), 6e-3), random.Random(0)
        for step in range(160):
            tokens = torch.tensor(tokenizer([f"{rng.choice(texts)} {text}" for text in texts]).input_ids)
            optimizer.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimizer.param_groups[0]["lr"] = 6e-3 * min(1, 3 - step / 54)
            optimizer.step()
        model.zero_grad()
        return LanguageModel(model, tokenizer, name=architecture)

    return build


@pytest.fixture(scope="session")
def trained(tmp_path_factory, facts):
    """A small next-token model that knows its training facts."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    return anadrome.train(facts, folder, objective="ntp", layers=2, steps=500, batch=80, checks=2)
