"""One run of a comparison: its config, its folder, and training and scoring it."""

from __future__ import annotations

import dataclasses
import json
import math
import multiprocessing
import os
import re
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ...algebra.model import nonlinear_layers
from ...plugin.engine.divergence import Diverged
from ...plugin.engine.hook import write_final_model
from ...plugin.engine.load_check import DoesNotFit, RequireFit
from ...plugin.engine.merged_models import TO_SHIP
from ...plugin.settings.keys import import_plugin, plain_config
from ...support.files import write_text
from .metrics import numbers_in

CURVE_POINTS = 50
NONLINEAR_NAME = 'nonlinear.pth'
Scores = dict[str, float]


@dataclass(frozen=True)
class Training:
    """How a run's training went."""

    diverged: bool
    seconds: float  # in its steps
    run_seconds: float  # with loading and validation
    rates: float  # the sum of all steps' learning rates, which shows whether `--lrs` had any effect
    loss: list[tuple[int, float]]  # by step
    scores: list[tuple[int, Scores]]  # of each validation, by step
    weights: str = ''  # the file to score, in the run's folder
    nonlinear: bool = False


@dataclass(frozen=True)
class Run:
    variant: str
    lr: float
    corrupt: float
    seed: int
    config: dict[str, Any]
    root: Path
    fingerprint: str = ''
    own_rate: bool = False  # whether it is a variant that keeps its own learning rate
    trains: bool = True  # False if it only scores the checkpoint in `load_from`

    @property
    def folder(self) -> Path:
        """Named by all that the run reads, so a changed run is never taken for a finished one."""
        label = re.sub(r'[^\w.+-]+', '_', self.variant)[:60]
        return self.root / f'{label}_lr{self.lr:g}_seed{self.seed}_{self.fingerprint[:10]}'

    def training(self) -> Training | None:
        """None until it has ended."""
        path = self.folder / 'train.json'
        return Training(**json.loads(path.read_text())) if path.exists() else None

    def keep_training(self, training: Training) -> None:
        write_text(self.folder / 'train.json', json.dumps(dataclasses.asdict(training)))

    def scores(self, split: str) -> Scores | None:
        """None until that split has been scored."""
        path = self.folder / f'{split}.json'
        return json.loads(path.read_text()) if path.exists() else None

    def keep_scores(self, split: str, scores: Scores) -> None:
        write_text(self.folder / f'{split}.json', json.dumps(scores))

    def has_diverged(self) -> bool:
        training = self.training()
        return training is not None and training.diverged

    def is_finished(self, split: str) -> bool:
        return self.scores(split) is not None or self.has_diverged()

    @property
    def log(self) -> Path:
        return self.folder.with_name(self.folder.name + '.log')


class _Recorder(Hook):
    """Collects the learning curves."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.scores: list[tuple[int, Scores]] = []
        self.seconds = 0.0
        self.rates = 0.0
        self.start = time.perf_counter()

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.rates += sum(map(sum, runner.optim_wrapper.get_lr().values()))
        self.seconds -= time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.losses.append(float(outputs['loss'].detach()))
        self.seconds += time.perf_counter()

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self.scores.append((runner.iter, numbers_in(metrics)))

    def result(self, diverged: bool) -> Training:
        window = max(1, len(self.losses) // CURVE_POINTS)
        ends = range(window, len(self.losses) + 1, window)
        finite = {end: list(filter(math.isfinite, self.losses[end - window : end])) for end in ends}
        run_seconds = time.perf_counter() - self.start
        loss = [(end, fmean(losses)) for end, losses in finite.items() if losses]
        return Training(diverged, self.seconds, run_seconds, self.rates, loss, self.scores)


def execute(run: Run, split: str, threads: int) -> None:
    """The body of a worker process. Its output, errors included, goes to the run's log."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with open(run.log, 'w') as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    torch.set_num_threads(threads)
    import_modules_from_strings(**run.config.get('custom_imports') or {'imports': []})
    if not run.trains:
        _score_start(run, split)
    elif run.training() is None:
        _train(run)
    if not run.is_finished(split):
        _score(run, split)


def _end_with_parent() -> None:
    """A parent that is killed outright cannot stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        for loader in multiprocessing.active_children():
            loader.kill()
        os._exit(1)


def _runner(config: dict[str, Any], work_dir: Path, name: str) -> Runner:
    settings = {**config, 'work_dir': str(work_dir), 'launcher': 'none', 'resume': False, 'experiment_name': name}
    cfg = Config(settings, format_python_code=False)
    import_plugin(cfg)  # The plain arm's Runner uses the plugin too.
    return Runner.from_cfg(cfg)


def _train(run: Run) -> None:
    shutil.rmtree(run.folder, ignore_errors=True)  # what an interrupted attempt left
    recorder = _Recorder()
    runner = _runner(run.config, run.folder, 'train')
    runner.register_hook(recorder)
    write_final_model(runner)  # Plain runs end in a merged file too, so all arms are scored alike.
    try:
        runner.train()
    except Diverged:
        run.keep_training(recorder.result(diverged=True))
        return
    nonlinear = bool(nonlinear_layers(runner.model))
    if nonlinear:
        runner.save_checkpoint(str(run.folder), NONLINEAR_NAME, save_optimizer=False, save_param_scheduler=False)
        weights = NONLINEAR_NAME
    else:  # With `save_best`, that is not the last weights.
        weights = os.path.relpath(runner.message_hub.get_info(TO_SHIP), run.folder)
    run.keep_training(dataclasses.replace(recorder.result(diverged=False), nonlinear=nonlinear, weights=weights))


def _score(run: Run, split: str) -> None:
    trained = run.training()
    assert trained is not None
    config = run.config  # A nonlinear chain cannot be merged, so it is scored as it is.
    if not trained.nonlinear:
        config = plain_config(Config(run.config))
    scorer = _scorer({**config, 'load_from': str(run.folder / trained.weights)}, run.folder, split)
    run.keep_scores(split, numbers_in(scorer.test()))


def _score_start(run: Run, split: str) -> None:
    """A checkpoint for other classes is a fine start, and has no score."""
    scorer = _scorer(run.config, run.folder, split)
    scorer.register_hook(RequireFit(run.config['load_from']), 'LOWEST')
    try:
        run.keep_scores(split, numbers_in(scorer.test()))
    except DoesNotFit as error:
        print(error)
        run.keep_scores(split, {})


def _scorer(config: dict[str, Any], folder: Path, split: str) -> Runner:
    """Either split goes through the test loop. After a val loop, hooks such as ``save_best`` act as in training."""
    test = {
        'test_dataloader': config[f'{split}_dataloader'],
        'test_evaluator': config[f'{split}_evaluator'],
        'test_cfg': config.get('test_cfg') or {},
    }
    return _runner({**config, **test}, folder / split, split)
