"""Making a model's ``init_weights`` see plain layers, since a write to a product would be lost."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from ...algebra.compose import compose
from ...algebra.model import expansion_of
from ...algebra.paper.layer import Expanded, compact, start
from ...algebra.schemes import Expansion


def guard_init_weights(model: nn.Module) -> None:
    """Wrap ``init_weights`` on each module that has it and holds a layer with a start of its own."""
    for module in model.modules():
        if hasattr(type(module), 'init_weights') and any(map(_restarts, module.modules())):
            vars(module)['init_weights'] = functools.partial(_init_weights, module)


def unguard_init_weights(model: nn.Module) -> None:
    for module in model.modules():
        vars(module).pop('expand_mm_start', None)
        if getattr(vars(module).get('init_weights'), 'func', None) is _init_weights:
            del module.init_weights


def is_ours(module: nn.Module) -> bool:
    return _restarts(module) or expansion_of(module) is not None


def _restarts(module: nn.Module) -> bool:
    """Whether the module has factors, or was merged at the start."""
    return isinstance(module, Expanded) or isinstance(vars(module).get('expand_mm_start'), Expansion)


@torch.no_grad()
def merge_at_start(layer: Any, expansion: Expansion, pretrained: bool = False) -> None:
    """Leave the layer plain, but give it the product that the expanded layer would start from."""
    if expansion.init == 'paper':
        layer.weight.copy_(compose(start(expansion, layer.weight, pretrained)))
    layer.expand_mm_start = expansion


def _init_weights(model: Any, *args: Any, **kwargs: Any) -> Any:
    if getattr(model, 'is_init', False):  # MMEngine ignores a second call, so the factors must stay too.
        return type(model).init_weights(model, *args, **kwargs)
    pretrained = {layer for module in model.modules() if _loads_weights(module) for layer in module.modules()}
    merged = {
        layer: vars(layer).pop('expand_mm_start') for layer in model.modules() if 'expand_mm_start' in vars(layer)
    }
    with contextlib.ExitStack() as stack:
        for layer in list(model.modules()):
            if isinstance(layer, Expanded):
                stack.enter_context(compact(layer, layer in pretrained))
        result = type(model).init_weights(model, *args, **kwargs)
    for layer, expansion in merged.items():
        merge_at_start(layer, expansion, layer in pretrained)
    return result


def _loads_weights(module: nn.Module) -> bool:
    init_cfg = getattr(module, 'init_cfg', None)
    steps = init_cfg if isinstance(init_cfg, (list, tuple)) else [init_cfg]
    return any(isinstance(step, Mapping) and 'checkpoint' in step for step in steps)
