"""What ``expand-mm train`` shows: a progress bar, each validation's score, warnings, and the plugin's own messages."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from rich.progress import MofNCompleteColumn, Progress

from ..plugin.metrics.class_scores import without_prefix
from ..studies.comparison.metrics import choose_metrics, in_points, numbers_in

PACKAGE = Path(__file__).resolve().parents[1]


class _Console(logging.Handler):
    """It prints through the present ``sys.stdout``, which the bar redirects so that lines appear above it."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print(f'{record.levelname.lower()}: {record.getMessage()}')
        elif Path(record.pathname).is_relative_to(PACKAGE):
            print(getattr(record, 'brief', record.getMessage()))


class BriefRunner(Runner):
    """Its log file is the usual one. The logger is built amid the Runner's first messages, hence the subclass."""

    def build_logger(self, *args: object, **kwargs: object) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        to_files = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        console = _Console(logger.handlers[0].level)
        console.filters = logger.handlers[0].filters  # They hold back a warning's repeats.
        logger.handlers = [console, *to_files]
        print(f'The whole log is in {logger.log_file}')
        return logger

    def train(self) -> object:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
            self.register_hook(_ShowProgress(progress), 'LOW')
            return super().train()


class _ShowProgress(Hook):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.task = progress.add_task('Training', total=None)

    def before_train(self, runner: Runner) -> None:
        self.progress.reset(self.task, total=runner.max_iters, completed=runner.iter)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        self.progress.update(self.task, completed=runner.iter + 1)

    def after_val_epoch(self, runner: Runner, metrics: Mapping[str, object] | None = None) -> None:
        scores = in_points(numbers_in(metrics or {}))
        if scores:
            shown = ', '.join(f'{without_prefix(name)} {scores[name]:.1f}' for name in choose_metrics(scores, None))
            print(f'Val after step {runner.iter:,} of {runner.max_iters:,}: {shown}')
