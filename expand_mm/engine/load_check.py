"""Checking a checkpoint that a Runner loads, where MMEngine would only warn."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel
from mmengine.runner import BaseLoop, Runner

from ..algebra.keys import find_chains, is_nonlinear
from ..algebra.layer import Nonlinear, cannot_merge
from ..checkpoint import format_1, training
from ..checkpoint.weights import state_of
from ..errors import ExpandError
from .hook import bare_model, optimizers_of


class LoadCheck(Hook):
    """Runs first, for one load. It leaves a plain run's checkpoint for a plain model as it is."""

    def __init__(self, filename: str, resuming: bool) -> None:
        self.filename, self.resuming = filename, resuming

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        model = bare_model(runner)
        training.check_format(checkpoint, self.filename)
        if self.resuming:
            training.prepare_resume(checkpoint, model)
        if self.resuming and training.record_of(checkpoint).get('format') == 1 and runner.optim_wrapper is not None:
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            if count := format_1.migrate_optimizers(checkpoint, model, optimizers_of(runner)):
                runner.logger.info(
                    f'{self.filename} has format 1. Training goes on under the new rule, with fitted frames, from its '
                    f'weights, EMA, step and schedule. The momentum of {count} expanded layers starts anew.'
                )
        scoring = not isinstance(runner._train_loop, BaseLoop) and any(
            isinstance(loop, BaseLoop) for loop in (runner._val_loop, runner._test_loop)
        )
        if scoring and not any(isinstance(layer, Nonlinear) for layer in model.modules()):
            for prefix, keys in find_chains(checkpoint.get('state_dict', checkpoint)).items():
                if is_nonlinear(keys[0]):
                    raise ExpandError(f'{self.filename}: {cannot_merge(prefix.removesuffix("."))}')


class RequireFit(Hook):
    """Refuses to score weights that do not fill the model, or that belong to a larger one."""

    def __init__(self, filename: str) -> None:
        self.filename = filename

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        model = bare_model(runner)
        model = model.module if isinstance(model, BaseTTAModel) else model
        try:
            missing, unexpected = model.load_state_dict(state_of(checkpoint, Path(self.filename)), strict=False)
        except RuntimeError as error:
            faults = [line.strip() for line in str(error).splitlines()[1:]] or [str(error)]
        else:
            # A config may leave out a whole part that only training needs, such as an auxiliary head.
            parts = dict(model.named_children()).keys() - {'data_preprocessor'}
            faults = [f'it has no {key}' for key in missing if not key.endswith('num_batches_tracked')]
            faults += [f'the model has no {key}' for key in unexpected if key.partition('.')[0] in parts]
        if faults:
            more = f' ({len(faults) - 1} more)' * (len(faults) > 1)
            raise ExpandError(f"{self.filename} does not fit the config's model: {faults[0]}{more}")
