"""``train --epochs``: a config's whole schedule, stretched to another length."""

from __future__ import annotations

import math
from collections.abc import Iterable, MutableMapping
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from ...support.configs import schedulers_of
from ...support.errors import ExpandError
from ...support.quiet import quiet

# The settings that count epochs or steps: in MMEngine's schedulers and loops, and in mmdet's hooks.
SCHEDULER_COUNTS = ('begin', 'end', 'T_max', 'total_steps', 'step_size', 'milestones', 'periods')
LOOP_COUNTS = ('val_interval', 'val_begin')
HOOK_COUNTS = ('switch_epoch', 'num_last_epochs')


def set_epochs(cfg: Config, epochs: int, ranks: int) -> None:
    """The warm-up, the steps of the rate, the validations and the checkpoints keep their places in the run."""
    loop = cfg.get('train_cfg') or {}
    unit = next((key for key in ('max_epochs', 'max_iters') if loop.get(key)), None)
    if unit is None:
        raise ExpandError('--epochs needs train_cfg.max_epochs or train_cfg.max_iters in the config')
    length = epochs if unit == 'max_epochs' else math.ceil(epochs * _batches(cfg) / ranks)
    factor = length / loop[unit]
    loop[unit] = length
    _stretch(loop, LOOP_COUNTS, factor)
    if loop.get('dynamic_intervals'):
        loop['dynamic_intervals'] = [
            (_scaled(start, factor), _scaled(every, factor)) for start, every in loop['dynamic_intervals']
        ]
    _stretch((cfg.get('default_hooks') or {}).get('checkpoint') or {}, ['interval'], factor)
    for hook in cfg.get('custom_hooks') or ():
        _stretch(hook, HOOK_COUNTS, factor)
    schedulers = schedulers_of(cfg)
    for scheduler in schedulers:
        _stretch(scheduler, SCHEDULER_COUNTS, factor)
    if schedulers:
        cfg.param_scheduler = [scheduler for scheduler in schedulers if _takes_time(scheduler)]


def _batches(cfg: Config) -> float:
    with quiet():
        return len(DATASETS.build(cfg.train_dataloader.dataset)) / cfg.train_dataloader.get('batch_size', 1)


def _stretch(settings: MutableMapping[str, Any], keys: Iterable[str], factor: float) -> None:
    for key in keys:
        value = settings.get(key)
        if isinstance(value, (list, tuple)):
            settings[key] = [_scaled(count, factor) for count in value]
        elif isinstance(value, int):
            settings[key] = _scaled(value, factor)


def _scaled(count: int, factor: float) -> int:
    """Zero and -1 are no lengths: they mean the start, and never."""
    return max(1, round(count * factor)) if count > 0 else count


def _takes_time(scheduler: MutableMapping[str, Any]) -> bool:
    """In a short run, a phase may shrink to nothing. A warm-up of one step would never reach its full rate."""
    span = scheduler.get('end', math.inf) - scheduler.get('begin', 0)
    is_counted_in_steps = scheduler.get('convert_to_iter_based')
    return span >= (1 if is_counted_in_steps or 'start_factor' not in scheduler else 2)
