"""One run of a comparison: its config, its folder, and training and scoring it."""

from __future__ import annotations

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

CURVE_POINTS = 50
NONLINEAR_NAME = 'nonlinear.pth'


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

    def read(self, name: str) -> dict[str, Any] | None:
        """What the stage ``'train'``, ``'val'`` or ``'test'`` found, if it has finished."""
        path = self.folder / f'{name}.json'
        return json.loads(path.read_text()) if path.exists() else None

    def write(self, name: str, result: dict[str, Any]) -> None:
        write_text(self.folder / f'{name}.json', json.dumps(result))

    def is_finished(self, split: str) -> bool:
        return self.read(split) is not None or (self.read('train') or {}).get('diverged', False)

    @property
    def log(self) -> Path:
        return self.folder.with_name(self.folder.name + '.log')


class _Recorder(Hook):
    """Collects the learning curves."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.scores: list[tuple[int, dict[str, float]]] = []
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
        self.scores.append((runner.iter, _numbers(metrics)))

    def result(self, diverged: bool) -> dict[str, Any]:
        window = max(1, len(self.losses) // CURVE_POINTS)
        ends = range(window, len(self.losses) + 1, window)
        finite = {end: list(filter(math.isfinite, self.losses[end - window : end])) for end in ends}
        times = {'seconds': self.seconds, 'run_seconds': time.perf_counter() - self.start}
        loss = [(end, fmean(losses)) for end, losses in finite.items() if losses]
        return {'diverged': diverged, **times, 'rates': self.rates, 'loss': loss, 'scores': self.scores}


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
    elif run.read('train') is None:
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
        run.write('train', recorder.result(diverged=True))
        return
    nonlinear = bool(nonlinear_layers(runner.model))
    if nonlinear:
        runner.save_checkpoint(str(run.folder), NONLINEAR_NAME, save_optimizer=False, save_param_scheduler=False)
        weights = NONLINEAR_NAME
    else:  # With `save_best`, that is not the last weights.
        weights = os.path.relpath(runner.message_hub.get_info(TO_SHIP), run.folder)
    run.write('train', {**recorder.result(diverged=False), 'nonlinear': nonlinear, 'weights': weights})


def _score(run: Run, split: str) -> None:
    trained = run.read('train') or {}
    config = run.config  # A nonlinear chain cannot be merged, so it is scored as it is.
    if not trained['nonlinear']:
        config = plain_config(Config(run.config))
    scorer = _scorer({**config, 'load_from': str(run.folder / trained['weights'])}, run.folder, split)
    run.write(split, _numbers(scorer.test()))


def _score_start(run: Run, split: str) -> None:
    """A checkpoint for other classes is a fine start, and has no score."""
    scorer = _scorer(run.config, run.folder, split)
    scorer.register_hook(RequireFit(run.config['load_from']), 'LOWEST')
    try:
        run.write(split, _numbers(scorer.test()))
    except DoesNotFit as error:
        print(error)
        run.write(split, {})


def _scorer(config: dict[str, Any], folder: Path, split: str) -> Runner:
    """Either split goes through the test loop. After a val loop, hooks such as ``save_best`` act as in training."""
    test = {
        'test_dataloader': config[f'{split}_dataloader'],
        'test_evaluator': config[f'{split}_evaluator'],
        'test_cfg': config.get('test_cfg') or {},
    }
    return _runner({**config, **test}, folder / split, split)


def _numbers(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if hasattr(value, '__float__')}
