"""Keeping the running statistics of a run's norm layers sound."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor, nn

from ..checkpoint.weights import STATISTICS
from .divergence import Diverged

# A loss scaler cannot mend a forward pass. One that overflows on so many batches in a row has the weights to blame.
MOST_OVERFLOWS = 5


class KeepStatisticsFinite(Hook):
    """Takes back what a forward pass that overflowed has written into the statistics.

    Mixed precision skips such a step, but a running mean that is once NaN stays so, and only evaluation reads it.
    """

    priority = 'HIGHEST'  # before EMAHook averages them

    def __init__(self) -> None:
        self.statistics: list[Tensor] = []
        self.sound = torch.empty(0)  # their latest finite values, end to end
        self.bad_steps = 0

    def before_train(self, runner: Runner) -> None:
        self.statistics = []
        for name, buffer in runner.model.named_buffers():
            start = STATISTICS.get(name.rpartition('.')[2])
            if start is not None and buffer.ndim == 1:
                self.statistics.append(buffer.nan_to_num_(start, start, start))  # A loaded file may be spoilt.
        if self.statistics:
            self.sound = torch.cat(self.statistics)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        if not self.statistics:
            return
        values = torch.cat(self.statistics)
        if values.isfinite().all():
            self.sound = values
            self.bad_steps = 0
            return
        for buffer, sound in zip(self.statistics, self.sound.split([len(each) for each in self.statistics])):
            buffer.copy_(sound)
        self.bad_steps += 1
        if self.bad_steps == 1:
            runner.logger.warning(f"Step {runner.iter + 1} overflowed. The norm layers' statistics leave it out.")
        if self.bad_steps >= MOST_OVERFLOWS:
            raise Diverged(runner, f"in {MOST_OVERFLOWS} steps in a row, the norm layers' statistics were not finite")


def keep_frozen(model: nn.Module, state: Mapping[str, Tensor]) -> list[str]:
    """Freeze the norms of each part whose weights in ``state`` were trained with them frozen, and name those parts.

    Such weights have never seen a normalised input, so a run that resumes with live norms would lose what they learned.
    """
    frozen = []
    for name, part in model.named_modules():
        if getattr(part, 'norm_eval', True):
            continue
        keys = [key for key, _ in part.named_buffers(name) if key.endswith('running_var') and key in state]
        if keys and all(bool((state[key] == 1).all()) for key in keys):
            vars(part)['norm_eval'] = True
            frozen.append(name)
    return frozen
