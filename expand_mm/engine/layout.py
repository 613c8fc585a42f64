"""The ``channels_last`` key: the memory layout of the parameters and of their optimizer state."""

from __future__ import annotations

from typing import Any

import torch
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner

from .config_keys import flag


def lay_out(model: Any, runner: Runner, layout: torch.memory_format) -> None:
    if flag(runner.cfg, 'channels_last'):
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.clone(memory_format=layout)


def match_state_to_parameters(wrappers: Any) -> None:
    """Loaded state keeps the saved run's layout. A fused step would then raise on a GPU, and be wrong on a CPU."""
    for wrapper in wrappers.values() if isinstance(wrappers, OptimWrapperDict) else [wrappers]:
        optimizer = getattr(wrapper, 'optimizer', None)
        optimizer = getattr(optimizer, 'optim', optimizer)  # ZeRO's inner one
        if not isinstance(optimizer, torch.optim.Optimizer):  # Without saved state, it is still a config.
            continue
        for parameter, state in optimizer.state.items():
            if not torch.is_tensor(parameter) or parameter.ndim != 4:
                continue
            for name, value in state.items():
                if torch.is_tensor(value) and value.shape == parameter.shape and value.stride() != parameter.stride():
                    state[name] = value.new_empty_strided(parameter.shape, parameter.stride()).copy_(value)
