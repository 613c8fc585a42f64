"""Stopping a run whose weights are no longer numbers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

import torch
from mmengine.hooks import Hook
from mmengine.optim import BaseOptimWrapper
from mmengine.runner import BaseLoop, Runner

from ...support.errors import ExpandError

# Far more steps in a row than a loss scaler skips while it finds its scale.
STUCK_STEPS = 50


class Diverged(ExpandError):
    def __init__(self, runner: Runner, cause: str) -> None:
        rate = ''
        if isinstance(runner.optim_wrapper, BaseOptimWrapper):
            rates = [value for values in runner.optim_wrapper.get_lr().values() for value in values]
            rate = f', at a learning rate of {max(rates):.3g}'
        super().__init__(
            f'the training diverged at step {runner.iter + 1}{rate}: {cause}. '
            'Lower optim_wrapper.optimizer.lr, or set optim_wrapper.clip_grad=dict(max_norm=35)'
        )


class StopIfDiverged(Hook):
    """Before the checkpoint hook can replace a sound file. MMEngine's log has already read each loss back."""

    def __init__(self) -> None:
        self.bad_steps = 0

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: Mapping[str, float] | None = None
    ) -> None:
        loss = (outputs or {}).get('loss', 0)
        self.bad_steps = 0 if torch.as_tensor(loss).isfinite().all() else self.bad_steps + 1
        if self.bad_steps >= STUCK_STEPS:
            raise Diverged(runner, f'the loss has not been finite for {STUCK_STEPS} steps')
        # AMP skips a step whose loss overflows, and the weights stay sound.
        if self.bad_steps or self.is_last_train_iter(runner):
            require_finite_weights(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: object) -> None:
        if isinstance(runner._train_loop, BaseLoop):
            require_finite_weights(runner)


def require_finite_weights(runner: Runner) -> None:
    for name, parameter in runner.model.named_parameters():
        if not parameter.isfinite().all():
            raise Diverged(runner, f"'{name}' is no longer finite")


@contextlib.contextmanager
def explaining_failures(runner: Runner) -> Iterator[None]:
    """Some heads fail on values that are not numbers before they give a loss."""
    try:
        yield
    except ExpandError:
        raise
    except (RuntimeError, ValueError, IndexError, AssertionError):
        with contextlib.suppress(RuntimeError):  # A GPU that has failed answers nothing more.
            if isinstance(runner._train_loop, BaseLoop):
                require_finite_weights(runner)
        raise
