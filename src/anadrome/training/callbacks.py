"""Watching a run. A callback is any function of the model and its latest check."""

from collections.abc import Callable
from pathlib import Path

from anadrome.errors import UserError
from anadrome.lm.model import LanguageModel
from anadrome.results import Check, plain_data

Callback = Callable[[LanguageModel, Check], None]


def tensorboard(folder: Path) -> Callback:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise UserError("--tensorboard needs the tensorboard package. Install the extra of that name.") from None

    def log(_: LanguageModel, check: Check) -> None:
        with SummaryWriter(folder / "tensorboard", filename_suffix=f".{check.step}") as writer:
            for name, value in plain_data(check).items():
                if name != "step" and value is not None:
                    writer.add_scalar(name, value, check.step)

    return log
