"""Checking a checkpoint that a Runner loads, where MMEngine would only warn."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel
from mmengine.runner import BaseLoop, Runner

from ...algebra.model import nonlinear_layers
from ...algebra.paper.keys import find_chains, is_nonlinear
from ...algebra.paper.layer import cannot_merge
from ...data import class_names
from ...support.errors import ExpandError
from ..checkpoint import format_1, training
from ..checkpoint.weights import state_of
from .hook import bare_model, optimizers_of
from .norms import keep_frozen

# What MMEngine's schedulers call the number of steps that they spread their curve over.
ANNEALING_LENGTHS = ('total_iters', 'T_max', 'total_steps')


class DoesNotFit(ExpandError):
    """A checkpoint cannot stand for the config's model, though some of its weights may."""


class LoadCheck(Hook):
    """Runs first, for one load. With ``only_ours``, it looks at no checkpoint that the plugin did not write."""

    def __init__(self, filename: str, resuming: bool, only_ours: bool) -> None:
        self.filename = filename
        self.resuming = resuming
        self.only_ours = only_ours

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        record = training.record_of(checkpoint, self.filename)
        if self.only_ours and not record.format:
            return
        model = bare_model(runner)
        if self.resuming:
            training.prepare_resume(checkpoint, record, model)
            _refuse_longer_schedule(runner, checkpoint)
            _keep_norms_frozen(runner, checkpoint)
        if self.resuming and record.format == 1 and runner.optim_wrapper is not None:
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            if count := format_1.migrate_optimizers(checkpoint, model, optimizers_of(runner)):
                runner.logger.info(
                    f'{self.filename} has format 1. Training goes on under the new rule, with fitted frames, from its '
                    f'weights, EMA, step and schedule. The momentum of {count} expanded layers starts anew.'
                )
        scoring = not isinstance(runner._train_loop, BaseLoop) and any(
            isinstance(loop, BaseLoop) for loop in (runner._val_loop, runner._test_loop)
        )
        if scoring and not nonlinear_layers(model):
            for prefix, keys in find_chains(checkpoint.get('state_dict', checkpoint)).items():
                if is_nonlinear(keys[0]):
                    raise DoesNotFit(f'{self.filename}: {cannot_merge(prefix.removesuffix("."))}')
        self._compare_classes(runner, checkpoint, scoring)

    def _compare_classes(self, runner: Runner, checkpoint: Mapping[str, Any], scoring: bool) -> None:
        loops = (runner._train_loop, runner._test_loop, runner._val_loop)
        loop = next((loop for loop in loops if isinstance(loop, BaseLoop)), None)
        if loop is None:
            return
        dataset = getattr(loop.dataloader, 'dataset', None)
        classes = getattr(dataset, 'metainfo', {}).get('classes')
        own = [] if classes is None else list(map(str, classes))
        saved = _saved_classes(checkpoint)
        difference = class_names.describe_difference(saved, own)
        if not difference:
            return
        if (scoring or self.resuming) and len(saved) == len(own) and class_names.has_moved_class(saved, own):
            raise DoesNotFit(f"{self.filename} numbers its classes otherwise: {difference}. Use the model's own order")
        runner.logger.warning(f'{self.filename} has other classes, which are matched by position: {difference}')


def _saved_classes(checkpoint: Mapping[str, Any]) -> list[str]:
    meta = checkpoint.get('meta')
    of_data = meta.get('dataset_meta') if isinstance(meta, Mapping) else None
    classes = of_data.get('classes') if isinstance(of_data, Mapping) else None
    return [] if classes is None else list(map(str, classes))


def _keep_norms_frozen(runner: Runner, checkpoint: Mapping[str, Any]) -> None:
    has_trained = checkpoint.get('meta', {}).get('iter')
    if has_trained and (parts := keep_frozen(bare_model(runner), checkpoint['state_dict'])):
        runner.logger.info(f'The checkpoint has trained with norm_eval=True in {", ".join(parts)}, and goes on so.')


def _refuse_longer_schedule(runner: Runner, checkpoint: Mapping[str, Any]) -> None:
    """A resumed scheduler takes its saved length. One that anneals would leave the added steps at its last rate."""
    saved = checkpoint.get('param_schedulers')
    if not isinstance(saved, list) or not isinstance(runner.param_schedulers, list):
        return
    for scheduler, state in zip(runner.param_schedulers, saved):
        for name in ANNEALING_LENGTHS:
            if getattr(scheduler, name, 0) > state.get(name, math.inf):
                raise ExpandError(
                    f"cannot resume for longer: the checkpoint's {type(scheduler).__name__} schedule ends where it "
                    'did, and the added steps would learn next to nothing. Restore the length, or start a new '
                    'schedule from these weights with load_from and no resume'
                )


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
            more = f' ({len(faults) - 1} more)' if faults[1:] else ''
            raise DoesNotFit(f"{self.filename} does not fit the config's model: {faults[0]}{more}")
