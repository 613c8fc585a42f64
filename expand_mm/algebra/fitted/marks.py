"""Which weights train through a fitted chain. The model itself stays plain."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ...support.patches import patch_optimizers
from ..schemes import Chain, Expansion
from .arithmetic import allow_deterministic_products
from .decay import Bound
from .frames import Frames

ATTRIBUTE = 'expand_mm'

# By weight, so that a chain outlives a swap of its layer's class, as in quantisation-aware training.
_chains: Any = WeakIdKeyDictionary()
_input_frames: Any = WeakIdKeyDictionary()
_bounds: Any = WeakIdKeyDictionary()
_marks: weakref.WeakSet[Mark] = weakref.WeakSet()


class Mark:
    """An attribute of the layer, so that a copy of the layer is expanded too, and so is a weight put in later."""

    def __init__(self, layer: nn.Module, expansion: Expansion) -> None:
        self.__setstate__({'parameters': layer._parameters, 'expansion': expansion})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.parameters = state['parameters']
        self.expansion = state['expansion']
        self.bound: Bound | None = state.get('bound')
        self.weight = None
        patch_optimizers()
        self.renew()
        _marks.add(self)

    def renew(self) -> None:
        weight = self.parameters.get('weight')
        if weight is not self.weight and weight is not None and weight.shape == self.expansion.chain.weight_shape:
            self.weight = weight
            _chains[weight] = self.expansion.chain
            _bounds[weight] = self.bound


def mark(layer: nn.Module, expansion: Expansion) -> None:
    allow_deterministic_products()  # torch reads the variable at its first product, which may come before a step.
    vars(layer)[ATTRIBUTE] = Mark(layer, expansion)


def bound_memory(layer: nn.Module, bound: Bound | None) -> None:
    """None leaves the layer's decay to the optimizer."""
    found = vars(layer)[ATTRIBUTE]
    found.bound = bound
    _bounds[found.weight] = bound


def bounds(weights: list[Tensor]) -> dict[Tensor, Bound]:
    return {weight: bound for weight in weights if (bound := _bounds.get(weight))}


def unmark(layer: nn.Module) -> None:
    if ATTRIBUTE in vars(layer):
        _marks.discard(vars(layer).pop(ATTRIBUTE))
    for weight in layer.parameters(recurse=False):
        _chains.pop(weight, None)
        _input_frames.pop(weight, None)
        _bounds.pop(weight, None)


def marked(parameters: list[Tensor]) -> dict[Tensor, Chain]:
    for each in list(_marks):
        each.renew()
    if not _chains:
        return {}
    return {weight: chain for weight in parameters if weight.ndim > 1 and (chain := _chains.get(weight))}


def follow(weight: Tensor, input_frame: Tensor) -> None:
    """Remember where an optimizer keeps this weight's input frame."""
    _input_frames[weight] = input_frame


def expansion_of(layer: nn.Module) -> Expansion | None:
    found = vars(layer).get(ATTRIBUTE)
    return found.expansion if found is not None else None


def current_frames(layer: nn.Module) -> Frames:
    """A copy of the layer's input frame as it stands."""
    weight: Any = layer.weight
    frames = Frames.identity(vars(layer)[ATTRIBUTE].expansion.chain, weight)
    if weight in _input_frames:
        frames.inputs.copy_(_input_frames[weight])
    return frames
