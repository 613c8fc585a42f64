"""The ``channels_last`` key: the memory layout of the parameters and of their optimizer state."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from torch import nn

from ..settings.keys import flag


def takes_channels_last(model: nn.Module, cfg: Config) -> bool:
    """On a CPU, the layout slows a grouped conv's backward pass by more than it gains on the other layers."""
    grouped = (isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in model.modules())
    return flag(cfg, 'channels_last') and not (get_device() == 'cpu' and any(grouped))


def lay_out(model: nn.Module, cfg: Config, layout: torch.memory_format = torch.channels_last) -> None:
    if takes_channels_last(model, cfg):
        _guard_compiled_ops()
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


@functools.cache
def _guard_compiled_ops() -> None:
    """mmcv's kernels read and write memory as if it were contiguous. All of its ops reach them through one module."""
    if find_spec('mmcv') and find_spec('mmcv._ext'):
        kernels = import_module('mmcv._ext')
        for name, kernel in inspect.getmembers(kernels, inspect.isbuiltin):
            setattr(kernels, name, functools.partial(_call_contiguous, kernel))


def _call_contiguous(kernel: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    copies = []

    def dense(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and not value.is_contiguous():
            copies.append((value, value := value.contiguous()))
        return value

    result = kernel(*map(dense, args), **{name: dense(value) for name, value in kwargs.items()})
    for original, copy in copies:  # Any argument may be an output, unless it is a broadcast one.
        if 0 not in original.stride():
            original.data.copy_(copy.data)
    return result
