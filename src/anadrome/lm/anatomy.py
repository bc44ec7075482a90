"""Finding a model's parts by inspection, so that no architecture needs settings of its own."""

import inspect

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from anadrome.errors import UserError

Projection = nn.Linear | Conv1D


def find_blocks(model: PreTrainedModel) -> nn.ModuleList:
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList) and len(module) == depth]
    if not stacks:
        raise UserError(f"{type(model).__name__} is not supported: it has no list with one block for each layer.")
    return max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))


def sizes(projection: Projection) -> tuple[int, int]:
    """The widths of the input and the output. GPT-2's Conv1D stores its weight transposed."""
    rows, columns = projection.weight.shape
    return (rows, columns) if isinstance(projection, Conv1D) else (columns, rows)


def find_mlp_output(block: nn.Module, width: int) -> Projection:
    """The projection that takes the MLP's activations back to the residual stream."""
    found = [
        module
        for name, module in block.named_modules()
        if isinstance(module, Projection) and sizes(module)[1] == width and "att" not in name.lower()
    ]
    if len(found) != 1:
        raise UserError(
            f"{type(block).__name__} cannot be edited: it needs one linear MLP output, and has {len(found)}."
        )
    return found[0]


def find_mlp(block: nn.Module) -> nn.Module | None:
    """The block's MLP, where it is one module that takes each position on its own."""
    found = [module for module in block.children() if type(module).__name__.endswith(("MLP", "FFN"))]
    alone = len(found) == 1 and len(inspect.signature(type(found[0]).forward).parameters) == 2
    return found[0] if alone else None


def find_nodewise(block: nn.Module, whole_mlp: bool) -> list[nn.Module]:
    """Parts that take every position on its own: the block's projections, or the `whole_mlp` in place of its own."""
    mlp = find_mlp(block) if whole_mlp else None
    inner = [] if mlp is None else list(mlp.modules())
    return inner[:1] + [part for part in block.modules() if isinstance(part, Projection) and part not in inner]


def find_attention_output(block: nn.Module) -> nn.Module | None:
    """The projection that takes the heads' outputs back to the residual stream, where its name gives it away."""
    names = ("dense", "c_proj", "o_proj", "out_lin", "out_proj")
    found = [part for name, part in block.named_modules() if "att" in name.lower() and name.endswith(names)]
    return found[0] if len(found) == 1 else None


def find_mlp_inputs(block: nn.Module, width: int) -> list[Projection]:
    """The projection that feeds the MLP's nonlinearity, then the one that it gates, if that is a separate one."""
    units = sizes(find_mlp_output(block, width))[0]
    found = {
        name: module
        for name, module in block.named_modules()
        if isinstance(module, Projection)
        and "att" not in name.lower()
        and sizes(module) in ((width, units), (width, 2 * units))
    }
    if len(found) not in (1, 2):
        raise UserError(f"{type(block).__name__} has an MLP whose inputs cannot be found. Use --editor memit.")
    return [found[name] for name in sorted(found, key=lambda name: "gate" not in name)]


def matrix(projection: Projection) -> Tensor:
    """The weight as (outputs, inputs)."""
    return projection.weight.T if isinstance(projection, Conv1D) else projection.weight
