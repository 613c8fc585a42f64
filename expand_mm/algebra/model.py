"""Reading the chains of a model, of either kind."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from ..errors import ExpandError
from . import marks
from .arithmetic import exactly
from .layer import Expanded, expansion_of
from .schemes import Expansion


def factors(layer: Any) -> list[Tensor]:
    """An expanded layer's chain as it stands, input side first, shaped as real layers. Its product is the weight."""
    if isinstance(layer, Expanded):
        return layer.factors()
    if expansion_of(layer) is None:
        raise ExpandError(f'this {layer.__class__.__name__} is not an expanded layer')
    with exactly(layer.weight.device):
        frames, main = marks.current_chain(layer, layer.weight)
        return [factor.to(layer.weight.dtype) for factor in frames.factors(main)]


def expansions(model: nn.Module) -> dict[str, Expansion]:
    return {name: found for name, layer in model.named_modules() if (found := expansion_of(layer))}
