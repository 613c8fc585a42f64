"""Which layers hold loaded weights.

A config has many ways to ask for them: ``load_from``, ``init_cfg``, or a backbone's own ``pretrained=True``.
All of them end in a layer's loading of its state, so that is where they are noted.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping

from torch import Tensor, nn

_loaded: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def note(layer: nn.Module, state: Mapping[str, Tensor], prefix: str) -> None:
    if f'{prefix}weight' in state:
        _loaded.add(layer)


def has_loaded_weights(model: nn.Module) -> bool:
    """Whether any conv or linear layer has taken its weight from a state dict."""
    return any(module in _loaded for module in model.modules())
