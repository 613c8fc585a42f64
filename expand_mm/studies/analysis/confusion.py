"""Gradient confusion: how much the gradients of different mini-batches disagree."""

from __future__ import annotations

import copy
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import Tensor

from ...plugin.engine.hook import bare_model
from ...support.errors import ExpandError
from ...support.randomness import private_randomness
from .probing import random_batches, trainable, training_loss

HISTORY_KEY = 'grad_cosines'


@HOOKS.register_module()
class GradientConfusionHook(Hook):
    """Logs ``grad_cosine/min`` and ``grad_cosine/mean``, and plots them in the work directory.

    It works on a copy of the model with random numbers of its own, so training goes as it would without it.

    Args:
        pairs: How many random pairs of mini-batches to compare.
        interval: Measure every so many epochs, or iterations if the loop counts those.
    """

    # Before the logger and the checkpoint, which then hold this measurement.
    priority = 'NORMAL'

    def __init__(self, pairs: int = 100, interval: int = 1) -> None:
        for name, value in (('pairs', pairs), ('interval', interval)):
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise ExpandError(f'GradientConfusionHook.{name} must be a whole number from 1; got {value!r}')
        self.pairs = pairs
        self.interval = interval

    def after_train_epoch(self, runner: Runner) -> None:
        if isinstance(runner.train_loop, EpochBasedTrainLoop) and self.every_n_epochs(runner, self.interval):
            self._measure(runner, runner.epoch + 1, 'epoch')

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not isinstance(runner.train_loop, EpochBasedTrainLoop) and self.every_n_train_iters(runner, self.interval):
            self._measure(runner, runner.iter + 1, 'iteration')

    def _measure(self, runner: Runner, step: int, unit: str) -> None:
        # Every rank runs the passes, since SyncBN and some losses communicate.
        with private_randomness(runner.seed + step):
            model = copy.deepcopy(bare_model(runner))
            batches = random_batches(runner.train_dataloader, 2 * self.pairs)
            gradients = (_gradient(model, batch) for batch in batches)
            cosines = [float(first @ second) for first, second in zip(gradients, gradients)]
        scalars = {'grad_cosine/min': min(cosines), 'grad_cosine/mean': fmean(cosines)}
        runner.visualizer.add_scalars(scalars, step=step)
        runner.logger.info('  '.join(f'{name}: {value:.4f}' for name, value in scalars.items()))
        # The message hub goes into checkpoints, so a resumed run plots the whole course.
        history = {**runner.message_hub.get_info(HISTORY_KEY, {}), step: cosines}
        runner.message_hub.update_info(HISTORY_KEY, history)
        if is_main_process():
            Path(runner.work_dir, 'grad_cosine.json').write_text(json.dumps(history))
            _plot(history, unit, Path(runner.work_dir, 'grad_cosine.png'))


def _gradient(model: Any, batch: Any) -> Tensor:
    """The unit gradient of the loss. ``backward`` serves ``with_cp`` models, which ``autograd.grad`` does not."""
    model.zero_grad()
    training_loss(model, model.data_preprocessor(batch, True)).backward()
    parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in trainable(model)]
    return torch.nn.functional.normalize(torch.cat([part.flatten() for part in parts]).double(), dim=0)


def _plot(history: dict[int, list[float]], unit: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout='constrained')
    course, spread = figure.subplots(1, 2)
    steps = list(history)
    course.plot(steps, [fmean(history[step]) for step in steps], marker='.', label='mean')
    course.plot(steps, [min(history[step]) for step in steps], marker='.', label='minimum')
    course.set(xlabel=unit, ylabel='gradient cosine')
    for step in dict.fromkeys([steps[0], steps[-1]]):
        spread.hist(history[step], bins=40, range=(-1, 1), alpha=0.6, label=f'{unit} {step}')
    spread.set(xlabel='gradient cosine', ylabel='pairs')
    course.legend()
    spread.legend()
    figure.savefig(path, dpi=90)
