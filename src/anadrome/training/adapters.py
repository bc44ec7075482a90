"""LoRA through peft. The adapters are merged afterwards, so what is saved is an ordinary model."""

import warnings
from collections.abc import Callable

from anadrome.errors import UserError
from anadrome.lm.model import LanguageModel


def add_adapters(lm: LanguageModel, rank: int) -> Callable[[], None]:
    """Freeze the model and give its blocks' projections adapters. Calling the result merges them."""
    try:
        from peft import LoraConfig, get_peft_model
    except ImportError:
        raise UserError("--lora needs the peft package. Install the extra named lora.") from None
    with warnings.catch_warnings():
        # peft sees for itself that GPT-2 stores its weights transposed, and says so.
        warnings.filterwarnings("ignore", "fan_in_fan_out")
        adapted = get_peft_model(lm.model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"))

    def merge() -> None:
        adapted.merge_and_unload().requires_grad_(True)

    return merge
