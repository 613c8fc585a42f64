"""Where the plugin enters a ``Runner``.

The paper's factors must exist before DDP and the optimizer see the model, which is earlier than any hook runs.
A run without the plugin's keys or checkpoints computes what it would without these wrappers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from mmengine.runner import FlexibleRunner, Runner
from torch import nn

from ..checkpoint.reading import allow_mmengine_types
from ..data import datasets
from ..data.image_cache import with_cache
from ..distillation.distiller import is_distilled
from ..metrics.class_scores import never_average
from ..metrics.evaluators import with_precision_recall
from ..models.layout import lay_out, match_state_to_parameters
from ..models.reinit import guard_init_weights, is_ours
from ..models.wrapper import build_expanded
from ..patching import around
from ..settings.keys import flag, import_plugin, refuse_ignored_keys, top_level_settings
from ..settings.typos import refuse_typos
from . import work_dir
from .current_labels import RequireCurrentLabels
from .hook import ExpandHook, optimizers_of, write_final_model
from .load_check import LoadCheck
from .merged_models import SetAsideMerged


def _build_model(original: Callable[..., Any], runner: Runner, model: Any) -> nn.Module:
    refuse_typos(runner.cfg.to_dict())
    datasets.install(runner.cfg.get('default_scope'))
    never_average(runner.log_processor)
    runner._val_evaluator = with_precision_recall(runner._val_evaluator, runner.cfg)
    runner._test_evaluator = with_precision_recall(runner._test_evaluator, runner.cfg)
    if flag(runner.cfg, 'cache_images'):
        runner._train_dataloader = with_cache(runner._train_dataloader)
    if not isinstance(model, (dict, nn.Module)):
        return original(runner, model)
    built, plan = build_expanded(model, top_level_settings(runner.cfg), functools.partial(original, runner))
    if plan is not None:
        import_plugin(runner.cfg)  # The Runner saves its config, and that copy must train expanded too.
        runner.logger.info(f'expand_mm plan:\n{plan.table()}')
    lay_out(built, runner.cfg)
    return built


def _register_hooks(original: Callable[..., Any], runner: Runner, *args: Any, **kwargs: Any) -> None:
    original(runner, *args, **kwargs)
    if any(is_ours(module) or is_distilled(module) for module in runner.model.modules()):
        guard_init_weights(runner.model)  # A caller may have expanded only a part of a built model.
        if not any(isinstance(hook, ExpandHook) for hook in runner.hooks):
            runner.register_hook(ExpandHook())
    else:
        refuse_ignored_keys(runner.cfg, type(runner).__name__)
    if 'expand' in runner.cfg:  # also as `expand=None`
        write_final_model(runner)
    runner.register_hook(SetAsideMerged())
    runner.register_hook(RequireCurrentLabels(), 'HIGHEST')


def _build_strategy(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> Any:
    refuse_ignored_keys(runner.cfg, type(runner).__name__)
    return original(runner, *args, **kwargs)


def _load_checkpoint(
    original: Callable[..., Any], runner: Runner, filename: str, map_location: Any = 'cpu', *args: Any, **kwargs: Any
) -> Any:
    if map_location == 'mps':  # Formats 1 and 2 hold their logs in float64, which Apple's GPU lacks.
        map_location = 'cpu'
    check = LoadCheck(str(filename), resuming=hasattr(runner, 'expand_mm_resuming'))
    runner._hooks.insert(0, check)  # before EMAHook, which copies the checkpoint's weights
    try:
        with allow_mmengine_types():
            return original(runner, filename, map_location, *args, **kwargs)
    finally:
        runner._hooks.remove(check)


def _resume(original: Callable[..., Any], runner: Any, *args: Any, **kwargs: Any) -> None:
    runner.expand_mm_resuming = True  # `runner._resume` stays False when user code calls `resume` itself.
    try:
        original(runner, *args, **kwargs)
    finally:
        del runner.expand_mm_resuming
    for optimizer in optimizers_of(runner).values():
        match_state_to_parameters(optimizer)


def _init_model_weights(original: Callable[..., Any], runner: Runner) -> None:
    lay_out(runner.model, runner.cfg, torch.contiguous_format)  # The same seed fills another layout with other weights.
    with allow_mmengine_types():  # `Pretrained` often points at an earlier run's checkpoint.
        original(runner)
    lay_out(runner.model, runner.cfg)


@functools.cache
def install() -> None:
    around(Runner, 'build_model', _build_model)
    around(Runner, 'register_hooks', _register_hooks)
    around(Runner, 'load_checkpoint', _load_checkpoint)
    around(Runner, 'resume', _resume)
    around(Runner, '_init_model_weights', _init_model_weights)
    around(FlexibleRunner, 'build_strategy', _build_strategy)
    work_dir.install()
