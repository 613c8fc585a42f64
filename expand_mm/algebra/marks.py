"""Which weights train through a fitted chain. The model itself stays plain."""

from __future__ import annotations

import weakref
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from .frames import Frames, as_stack
from .schemes import Chain, Expansion

ATTRIBUTE = 'expand_mm'

# By weight, so that a chain outlives a swap of its layer's class, as in quantisation-aware training.
_chains: Any = WeakIdKeyDictionary()
_entries: Any = WeakIdKeyDictionary()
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
    vars(layer)[ATTRIBUTE] = Mark(layer, expansion)


def unmark(layer: nn.Module) -> None:
    if ATTRIBUTE in vars(layer):
        _marks.discard(vars(layer).pop(ATTRIBUTE))
    for weight in layer.parameters(recurse=False):
        _chains.pop(weight, None)
        _entries.pop(weight, None)


def marked(parameters: list[Tensor]) -> dict[Tensor, Chain]:
    for each in list(_marks):
        each.renew()
    return {p: chain for p in parameters if p.ndim > 1 and (chain := _chains.get(p))} if _chains else {}


def follow(weight: Tensor, entry: dict[str, Any]) -> None:
    """Remember where an optimizer keeps this weight's frames."""
    _entries[weight] = {name: entry[name] for name in ('input_frame', 'output_frame')}


def current_chain(layer: Any, weight: Tensor) -> tuple[Frames, Tensor]:
    """The layer's frames as they stand, and the main factor that makes their product ``weight``."""
    chain, entry = vars(layer)[ATTRIBUTE].expansion.chain, _entries.get(layer.weight)
    frames = Frames.identity(chain, weight)
    if entry is not None:
        frames = Frames(chain, *(frame[None].to(frames.inputs, copy=True) for frame in entry.values()))
    return frames, frames.solve(as_stack([weight.detach()], frames.inputs.dtype))
