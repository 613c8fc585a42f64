"""Which method has which layer."""

from __future__ import annotations

from torch import Tensor, nn

from ..support.errors import ExpandError
from .fitted.method import Fitted
from .method import Method
from .options import Options
from .paper.method import Paper
from .schemes import Expansion

FITTED: Method = Fitted()
PAPER: Method = Paper()


def method_for(setting: Options | Expansion) -> Method:
    """An activation between the factors needs real ones, however they start."""
    return FITTED if setting.init == 'preserve' and setting.act_cfg is None else PAPER


def expansion_of(layer: nn.Module) -> Expansion | None:
    return PAPER.expansion_of(layer) or FITTED.expansion_of(layer)


def expansions(model: nn.Module, method: Method | None = None) -> dict[str, Expansion]:
    """The model's expanded layers by name; with ``method``, only that one's."""
    find = method.expansion_of if method else expansion_of
    return {name: found for name, layer in model.named_modules() if (found := find(layer))}


def factors(layer: nn.Module) -> list[Tensor]:
    """An expanded layer's chain as it stands, input side first, shaped as real layers. Its product is the weight."""
    expansion = expansion_of(layer)
    if expansion is None:
        raise ExpandError(f'this {layer.__class__.__name__} is not an expanded layer')
    return method_for(expansion).factors(layer)


def nonlinear_layers(model: nn.Module) -> list[str]:
    """The layers that have an ``act_cfg``, and so equal no plain layer."""
    return [name for name, expansion in expansions(model).items() if expansion.act_cfg is not None]
