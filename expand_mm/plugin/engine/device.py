"""What a run takes from the machine that it trains on, and not from the one that wrote its config."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

import torch
from mmengine.device import get_device
from torch import Tensor

from ...support.configs import Settings, type_name
from ...support.errors import ExpandError
from ...support.patches import set_device

DEVICES = ('cpu', 'cuda', 'mps')
MOST_WORKERS = 4


def choose_device(name: str) -> None:
    """In place of MMEngine's own choice."""
    is_there = {'cpu': True, 'cuda': torch.cuda.is_available(), 'mps': torch.backends.mps.is_available()}
    if not is_there[name]:
        raise ExpandError(f'--device {name}: torch {torch.__version__} finds no such device here')
    set_device(name)


def fitted_optimizer(wrapper: Settings) -> Settings:
    """Mixed precision under CUDA. A wrapper that the config names stays."""
    if get_device() != 'cuda' or not isinstance(wrapper, Mapping) or 'optimizer' not in wrapper or type_name(wrapper):
        return wrapper
    return {'loss_scale': 'dynamic', **wrapper, 'type': 'AmpOptimWrapper'}


def fitted_loader(loader: Settings) -> Settings:
    """Workers feed a GPU. On a CPU they would only take its cores. A number that the config gives stays."""
    if get_device() != 'cuda' or not isinstance(loader, Mapping) or 'num_workers' in loader:
        return loader
    workers = min(MOST_WORKERS, os.cpu_count() or 1)
    return {'persistent_workers': True, **loader, 'num_workers': workers}


def call_off_mps(kernel: Callable[..., Tensor], *args: object, **kwargs: object) -> Tensor:
    """mmcv has no NMS for Apple's GPU, and the few boxes are soon copied."""
    devices = [value.device for value in args if isinstance(value, Tensor)]
    if not devices or devices[0].type != 'mps':
        return kernel(*args, **kwargs)
    on_cpu = [value.cpu() if isinstance(value, Tensor) else value for value in args]
    return kernel(*on_cpu, **kwargs).to(devices[0])
