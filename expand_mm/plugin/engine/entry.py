"""Where the plugin enters a ``Runner``. ``patches.py`` puts these functions around its methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mmengine.runner import FlexibleRunner, Runner
from torch import nn

from ..checkpoint.reading import allow_mmengine_types
from ..models.layout import lay_out
from ..models.wrapper import build_expanded
from ..settings.keys import import_plugin, names_plugin, refuse_ignored_keys, top_level_settings
from ..settings.typos import refuse_typos
from . import binding
from .load_check import LoadCheck


def build_model(original: Callable[..., nn.Module], runner: Runner, model: Any) -> nn.Module:
    """Expand the model as its config says."""
    refuse_typos(runner.cfg.to_dict())
    if not isinstance(model, (dict, nn.Module)):
        return original(runner, model)
    built, plan = build_expanded(model, top_level_settings(runner.cfg), functools.partial(original, runner))
    if plan is not None:
        import_plugin(runner.cfg)  # The Runner saves its config, and that copy must train expanded too.
        runner.logger.info(f'expand_mm plan:\n{plan.table()}', extra={'brief': plan.totals()})
    lay_out(built, runner.cfg)
    return built


def register_hooks(original: Callable[..., None], runner: Runner, *args: Any, **kwargs: Any) -> None:
    """The last step of setting a Runner up, also of one that has built its model in a way of its own."""
    original(runner, *args, **kwargs)
    if names_plugin(runner.cfg) or binding.has_our_layers(runner):
        binding.bind(runner)


def load_checkpoint(
    original: Callable[..., Any], runner: Runner, filename: str, map_location: Any = 'cpu', *args: Any, **kwargs: Any
) -> Any:
    """Any Runner may be given one of our checkpoints."""
    if map_location == 'mps':  # Formats 1 and 2 hold their logs in float64, which Apple's GPU lacks.
        map_location = 'cpu'
    check = LoadCheck(str(filename), resuming=binding.is_resuming(runner), only_ours=not binding.is_bound(runner))
    runner._hooks.insert(0, check)  # before EMAHook, which copies the checkpoint's weights
    try:
        with allow_mmengine_types():
            return original(runner, filename, map_location, *args, **kwargs)
    finally:
        runner._hooks.remove(check)


def build_strategy(original: Callable[..., Any], runner: FlexibleRunner, *args: Any, **kwargs: Any) -> Any:
    refuse_ignored_keys(runner.cfg, type(runner).__name__)
    return original(runner, *args, **kwargs)
