"""The ``channels_last`` key: the memory layout of the parameters and of their optimizer state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from torch import nn

from ...nets.depthwise import DepthwiseConv2d
from ...support.patches import patch_compiled_ops
from ..settings.keys import flag


def takes_channels_last(model: nn.Module, cfg: Config) -> bool:
    """On a CPU, the layout slows a grouped conv's backward pass by more than it gains on the other layers."""
    return flag(cfg, 'channels_last') and not (get_device() == 'cpu' and any(map(_is_slowed, model.modules())))


def _is_slowed(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups > 1 and not isinstance(layer, DepthwiseConv2d)


def lay_out(model: nn.Module, cfg: Config, layout: torch.memory_format = torch.channels_last) -> None:
    if takes_channels_last(model, cfg):
        patch_compiled_ops()
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.clone(memory_format=layout)


def match_state_to_parameters(optimizer: Any) -> None:
    """Loaded state keeps the saved run's layout. A fused step would then raise on a GPU, and be wrong on a CPU."""
    for parameter, state in getattr(optimizer, 'optim', optimizer).state.items():  # ZeRO's inner one
        if not torch.is_tensor(parameter) or parameter.ndim != 4:
            continue
        for name, value in state.items():
            if torch.is_tensor(value) and value.shape == parameter.shape and value.stride() != parameter.stride():
                state[name] = value.new_empty_strided(parameter.shape, parameter.stride()).copy_(value)


def call_contiguous(kernel: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """mmcv's kernels read and write memory as if it were contiguous."""
    copies = []

    def dense(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.is_contiguous():
            return value
        copy = value.contiguous()
        copies.append((value, copy))
        return copy

    result = kernel(*map(dense, args), **{name: dense(value) for name, value in kwargs.items()})
    for original, copy in copies:  # Any argument may be an output, unless it is a broadcast one.
        if 0 not in original.stride():
            original.data.copy_(copy.data)
    return result
