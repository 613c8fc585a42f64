"""Ctrl-C: stopping between two steps with a checkpoint, and going on from the middle of an epoch."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner

from ...support.files import write_text
from ...support.patches import around
from .epochs import accumulation
from .work_dir import INTERRUPTED

# In the message hub, and so in the checkpoint: the epoch of the interruption, and how many of its batches were done.
PLACE = 'expand_mm_interrupted_at'


class Interrupted(KeyboardInterrupt):
    """The run has stopped on request, and ``checkpoint`` holds all that it had learned."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        self.checkpoint = checkpoint


class _SaveAndStop(Hook):
    """In the middle of a step the weights are not whole, so a request waits for the next one to begin."""

    priority = 'HIGHEST'

    def __init__(self) -> None:
        self.is_asked = False

    def ask(self, *_: object) -> None:
        self.is_asked = True
        signal.signal(signal.SIGINT, signal.default_int_handler)  # The second Ctrl-C stops at once.

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        holds_gradients = runner.iter % accumulation(runner)
        if not self.is_asked or holds_gradients:
            return
        runner.message_hub.update_info(PLACE, [runner.epoch, batch_idx])
        runner.save_checkpoint(runner.work_dir, INTERRUPTED, meta={'epoch': runner.epoch, 'iter': runner.iter})
        path = Path(runner.work_dir, INTERRUPTED)
        write_text(path.with_name('last_checkpoint'), str(path))
        raise Interrupted(path)


@contextlib.contextmanager
def saving_on_ctrl_c(runner: Runner) -> Iterator[None]:
    """Only for a single process, since ranks would have to agree on the step. A handler of the caller's own stays."""
    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if runner.distributed or not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    hook = _SaveAndStop()
    runner.register_hook(hook)
    signal.signal(signal.SIGINT, hook.ask)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class SkipTrainedBatches(Hook):
    """MMEngine would begin the epoch anew, and so run past the end of its schedule."""

    def before_train(self, runner: Runner) -> None:
        place = runner.message_hub.get_info(PLACE)
        if not place or not isinstance(runner.train_loop, EpochBasedTrainLoop):
            return
        epoch, done = place

        def run_iter(original: Callable[[int, object], None], index: int, batch: object) -> None:
            if runner.epoch != epoch or index >= done:
                original(index, batch)

        around(runner.train_loop, 'run_iter', run_iter)
