"""Which weights train through a fitted chain. The model itself stays plain."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from .arithmetic import allow_deterministic_products
from .frames import Frames
from .schemes import Chain, Expansion

ATTRIBUTE = 'expand_mm'

# By weight, so that a chain outlives a swap of its layer's class, as in quantisation-aware training.
_chains: Any = WeakIdKeyDictionary()
_input_frames: Any = WeakIdKeyDictionary()
in_use = False  # Until a model is expanded, optimizers take no detour at all.
_marks: weakref.WeakSet[Mark] = weakref.WeakSet()


class Mark:
    """An attribute of the layer, so that a copy of the layer is expanded too, and so is a weight put in later."""

    def __init__(self, layer: nn.Module, expansion: Expansion) -> None:
        self.__setstate__({'parameters': layer._parameters, 'expansion': expansion})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.parameters, self.expansion = state['parameters'], state['expansion']
        global in_use
        self.weight, in_use = None, True
        self.renew()
        _marks.add(self)

    def renew(self) -> None:
        weight = self.parameters.get('weight')
        if weight is not self.weight and weight is not None and weight.shape == self.expansion.chain.weight_shape:
            self.weight, _chains[weight] = weight, self.expansion.chain


def mark(layer: nn.Module, expansion: Expansion) -> None:
    allow_deterministic_products()  # torch reads the variable at its first product, which may come before a step.
    vars(layer)[ATTRIBUTE] = Mark(layer, expansion)


def unmark(layer: nn.Module) -> None:
    if ATTRIBUTE in vars(layer):
        _marks.discard(vars(layer).pop(ATTRIBUTE))
    for weight in layer.parameters(recurse=False):
        _chains.pop(weight, None)
        _input_frames.pop(weight, None)


def marked(parameters: list[Tensor]) -> dict[Tensor, Chain]:
    for each in list(_marks):
        each.renew()
    return {p: chain for p in parameters if p.ndim > 1 and (chain := _chains.get(p))} if _chains else {}


def follow(weight: Tensor, input_frame: Tensor) -> None:
    """Remember where an optimizer keeps this weight's input frame."""
    _input_frames[weight] = input_frame


def current_chain(layer: Any, weight: Tensor) -> tuple[Frames, Tensor]:
    """The layer's frame as it stands, and the main factor that makes their product ``weight``."""
    frames = Frames.identity(vars(layer)[ATTRIBUTE].expansion.chain, weight)
    if (fitted := _input_frames.get(layer.weight)) is not None:
        frames.inputs.copy_(fitted)
    return frames, frames.solve(weight.detach().to(frames.inputs)[None])
