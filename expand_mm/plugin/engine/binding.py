"""What changes in a Runner that uses the plugin. It is bound to that one object, and other Runners stay as they are."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner

from ...data.findings import Findings
from ...data.image_cache import with_cache
from ...data.manifest import check_unchanged
from ...support.files import claim
from ...support.patches import around, patch_datasets, patch_nms
from ..checkpoint.reading import allow_mmengine_types
from ..distillation.distiller import is_distilled
from ..metrics.class_scores import never_average
from ..metrics.evaluators import with_precision_recall
from ..models.layout import lay_out, match_state_to_parameters
from ..models.reinit import guard_init_weights, is_ours
from ..settings.keys import DEVICE_KEY, flag, refuse_ignored_keys
from . import device, divergence, work_dir
from .hook import ExpandHook, optimizers_of, write_final_model
from .interruption import SkipTrainedBatches
from .merged_models import SetAsideMerged
from .norms import KeepStatisticsFinite

_bound: weakref.WeakSet[Runner] = weakref.WeakSet()
_resuming: weakref.WeakSet[Runner] = weakref.WeakSet()


def is_bound(runner: Runner) -> bool:
    return runner in _bound


def is_resuming(runner: Runner) -> bool:
    """``runner._resume`` stays False when user code calls ``resume`` itself."""
    return runner in _resuming if is_bound(runner) else runner._resume


def bind(runner: Runner) -> None:
    """For a Runner that has its model and its hooks, and has not yet built its loaders or evaluators."""
    if is_bound(runner):
        return
    _bound.add(runner)
    patch_datasets(runner.cfg.get('default_scope'))
    never_average(runner.log_processor)
    runner._val_evaluator = with_precision_recall(runner._val_evaluator, runner.cfg, chooses_threshold=True)
    runner._test_evaluator = with_precision_recall(runner._test_evaluator, runner.cfg)
    if flag(runner.cfg, 'cache_images'):
        runner._train_dataloader = with_cache(runner._train_dataloader)
    _fit_device(runner)
    _add_hooks(runner)
    wrappers: dict[str, Callable[..., Any]] = {
        '_init_model_weights': _init_model_weights,
        'load_or_resume': work_dir.load_or_resume,
        'resume': _resume,
        'train': _train,
        'save_checkpoint': work_dir.save_whole,
    }
    for name, wrapper in wrappers.items():
        around(runner, name, functools.partial(wrapper, runner))


def has_our_layers(runner: Runner) -> bool:
    return any(is_ours(module) or is_distilled(module) for module in runner.model.modules())


def _fit_device(runner: Runner) -> None:
    if get_device() == 'mps':
        patch_nms()
    if flag(runner.cfg, DEVICE_KEY):
        runner.optim_wrapper = device.fitted_optimizer(runner.optim_wrapper)
        runner._train_dataloader = device.fitted_loader(runner._train_dataloader)
        runner._val_dataloader = device.fitted_loader(runner._val_dataloader)
        runner._test_dataloader = device.fitted_loader(runner._test_dataloader)


def _add_hooks(runner: Runner) -> None:
    if has_our_layers(runner):
        guard_init_weights(runner.model)  # A caller may have expanded only a part of a built model.
        if not any(isinstance(hook, ExpandHook) for hook in runner.hooks):
            runner.register_hook(ExpandHook())
    else:
        refuse_ignored_keys(runner.cfg, type(runner).__name__)
    if 'expand' in runner.cfg:  # also as `expand=None`
        write_final_model(runner)
    runner.register_hook(SetAsideMerged())
    runner.register_hook(RequireCurrentLabels(), 'HIGHEST')
    runner.register_hook(SkipTrainedBatches())
    runner.register_hook(KeepStatisticsFinite())
    runner.register_hook(divergence.StopIfDiverged())


def _init_model_weights(runner: Runner, original: Callable[[], None]) -> None:
    lay_out(runner.model, runner.cfg, torch.contiguous_format)  # The same seed fills another layout with other weights.
    with allow_mmengine_types():  # `Pretrained` often points at an earlier run's checkpoint.
        original()
    lay_out(runner.model, runner.cfg)


def _resume(runner: Runner, original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    _resuming.add(runner)
    try:
        original(*args, **kwargs)
    finally:
        _resuming.discard(runner)
    for optimizer in optimizers_of(runner).values():
        match_state_to_parameters(optimizer)


def _train(runner: Runner, original: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook):
            work_dir.save_before_removing(hook)
    with divergence.explaining_failures(runner):
        if runner.rank:
            return original()
        with claim(Path(runner.work_dir)):
            return original()


class RequireCurrentLabels(Hook):
    """Stops a run whose folder has changed since ``init``. It also serves the stock scripts, which run no check."""

    def before_run(self, runner: Runner) -> None:
        findings = Findings()
        check_unchanged(runner.cfg, findings)
        findings.raise_faults()
        for remark in findings.remarks():
            runner.logger.warning(remark)
