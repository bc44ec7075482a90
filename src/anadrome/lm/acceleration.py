"""Faster passes through an unchanged model: cheap dropout, attention that keeps it cheap, and fewer operations."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.activations import NewGELUActivation
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.models.gpt_neox import modeling_gpt_neox

from anadrome.lm.memory import keeping_all_memory
from anadrome.lm.model import LanguageModel
from anadrome.progress import say

ATTENTION = "anadrome"
QUERIES_A_BLOCK = 128
SHORT_ROW, SMALL_HEAD = 64, 32
OFFSETS = 2**20


@lru_cache(maxsize=16)
def _noise(rate: float, size: int) -> Tensor:
    return (torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate) / (1 - rate)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _keep(rate: float, shape: torch.Size) -> Tensor:
    """A dropout mask, cut from one long random strip at a random place. Drawing every element is far slower."""
    start = int(torch.randint(OFFSETS, ()))
    return _noise(rate, OFFSETS + max(OFFSETS, 1 << shape.numel().bit_length()))[start : start + shape.numel()].view(
        shape
    )


def _dropout(module: nn.Dropout, values: Tensor) -> Tensor:
    return values * _keep(module.p, values.shape) if module.training and module.p else values


@lru_cache
def _quarter_turn(size: int, rotated: int) -> Tensor:
    """`rotate_half` on the first `rotated` of `size` coordinates, as a matrix."""
    return nn.functional.pad(modeling_gpt_neox.rotate_half(torch.eye(rotated)), (0, size - rotated) * 2)


def _rotated(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
    """GPT-NeoX's rotary embedding on whole heads. Cutting out coordinates is 4% of a small model's step."""
    size, rotated = query.shape[-1], cos.shape[-1]
    cos, sin = (nn.functional.pad(part[:, None], (0, size - rotated), value=1.0) for part in (cos, sin))
    turn = _quarter_turn(size, rotated).to(query)
    return tuple(torch.addcmul(heads * cos, heads @ turn, sin) for heads in (query.contiguous(), key.contiguous()))


class _Starts(torch.autograd.Function):
    """The first so many positions, for each of `ends`. Plain slices would each pad their gradient to the whole."""

    @staticmethod
    def forward(context: Any, whole: Tensor, ends: list[int]) -> tuple[Tensor, ...]:
        return tuple(whole[:, :, :end] for end in ends)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        total = gradients[-1].clone()
        for gradient in gradients[:-1]:
            total[:, :, : gradient.shape[2]] += gradient
        return total, None


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """For a CPU, whose fused kernel is slow on short rows and takes no dropout.

    Long causal rows go by blocks of queries, which skips the masked half.
    """
    if (not dropout and query.shape[2] > SHORT_ROW) or key.shape != query.shape:
        return sdpa_attention_forward(module, query, key, value, attention_mask, dropout, scaling, **kwargs)
    causal = attention_mask is None and kwargs.get("is_causal", getattr(module, "is_causal", True))
    if attention_mask is not None and attention_mask.dtype == torch.bool:
        attention_mask = torch.where(attention_mask, 0.0, torch.finfo(query.dtype).min)
    query, key, value = query * (scaling or query.shape[-1] ** -0.5), key.contiguous(), value.contiguous()
    blocks = query.split(QUERIES_A_BLOCK, dim=2) if causal else [query]
    ends = list(accumulate(block.shape[2] for block in blocks))
    keys, values = (_Starts.apply(whole, ends) if len(blocks) > 1 else [whole] for whole in (key, value))  # type: ignore[no-untyped-call]
    outputs = []
    for block, seen_keys, seen_values in zip(blocks, keys, values, strict=True):
        scores = block @ seen_keys.mT
        # Adding a mask leaves the gradient as it is, so autograd need not know.
        if causal:
            scores.detach()[..., -block.shape[2] :] += torch.full([block.shape[2]] * 2, -torch.inf).triu(1)
        elif attention_mask is not None:
            scores += attention_mask
        weights = scores.softmax(-1) * _keep(dropout, scores.shape) if dropout else scores.softmax(-1)
        outputs.append((weights @ seen_values).transpose(1, 2))
    return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0].contiguous(), None


AttentionInterface.register(ATTENTION, attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


@contextmanager
def forward_replaced(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Run `forward` in place of the module's own. Its hooks still run."""
    own = vars(module).get("forward")
    module.forward = forward
    try:
        yield
    finally:
        if own is None:
            del module.forward
        else:
            module.forward = own


@contextmanager
def accelerated(lm: LanguageModel, compiled: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if lm.device.type == "cpu":
            stack.enter_context(keeping_all_memory())
            neox = lm.config.model_type == "gpt_neox"
            if neox and not compiled and lm.width <= SMALL_HEAD * lm.config.num_attention_heads:
                stack.enter_context(patch.object(modeling_gpt_neox, "apply_rotary_pos_emb", _rotated))
            for module in lm.model.modules():
                if isinstance(module, nn.Dropout):
                    stack.enter_context(forward_replaced(module, partial(_dropout, module)))
                elif isinstance(module, NewGELUActivation):
                    stack.enter_context(forward_replaced(module, partial(nn.functional.gelu, approximate="tanh")))
            if lm.config._attn_implementation == "sdpa" and lm.model._supports_attention_backend:
                stack.callback(lm.model.set_attn_implementation, "sdpa")
                lm.model.set_attn_implementation(ATTENTION)
        if compiled and _can_compile(lm.device):
            # Blocks share their code, so compiling them one by one costs what one block does.
            for block in lm.blocks:
                stack.enter_context(forward_replaced(block, torch.compile(block.forward, dynamic=True)))
        yield


def _can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(2, device=device))
    except RuntimeError:
        say("torch.compile does not work here, most likely for want of a C++ compiler. Training goes on without it.")
        return False
    return True
