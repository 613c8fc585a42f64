"""Fitting a checkpoint to the model that a Runner loads it into, where MMEngine would only warn."""

from __future__ import annotations

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, Runner

from ..algebra.keys import find_chains, is_nonlinear
from ..algebra.layer import Expanded, Nonlinear
from ..algebra.model import cannot_merge
from ..checkpoint import training
from ..checkpoint.products import exact_product
from ..errors import ExpandError
from .hook import bare_model


class LoadCheck(Hook):
    """Runs first, for one load. It leaves a plain run's checkpoint for a plain model as it is."""

    def __init__(self, filename: str, resuming: bool) -> None:
        self.filename, self.resuming = filename, resuming

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        model = bare_model(runner)
        training.check_format(checkpoint, self.filename)
        if self.resuming:
            training.prepare_resume(checkpoint, training.settings_of(model))
        scoring = not isinstance(runner._train_loop, BaseLoop) and any(
            isinstance(loop, BaseLoop) for loop in (runner._val_loop, runner._test_loop)
        )
        modules = {_unwrapped(name): module for name, module in model.named_modules(remove_duplicate=False)}
        state, saved = checkpoint.get('state_dict', checkpoint), training.record_of(checkpoint).get('layers', {})
        for prefix, keys in find_chains(state).items():
            name = _unwrapped(prefix.removesuffix('.'))
            layer = modules.get(name)
            if layer is None or isinstance(layer, Nonlinear):
                continue
            if is_nonlinear(keys[0]) and (scoring or not isinstance(layer, Expanded)):
                raise ExpandError(f'{self.filename}: {cannot_merge(name)}')
            if not isinstance(layer, Expanded) or (_needs_frames(layer, saved) and not is_nonlinear(keys[0])):
                factors = [state.pop(key) for key in keys]
                state[prefix + 'weight'] = exact_product(factors).to(factors[0].dtype)


def _needs_frames(layer: Expanded, saved: dict[str, str]) -> bool:
    """Factors from the paper's init have the right shapes, but not the frames that our learning rates assume."""
    return layer.expansion.init == 'preserve' and 'init=paper' in saved.get(layer.expansion.name, '')


def _unwrapped(name: str) -> str:
    """DDP and test-time augmentation both keep the model under ``module``."""
    return name.removeprefix('module.')
