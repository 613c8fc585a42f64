"""One run of a comparison: its config, its folder, and training and scoring it."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ..algebra.layer import Nonlinear
from ..checkpoint.config_text import config_text
from ..engine.config_keys import plain_config
from ..engine.hook import MERGED_NAME, ExpandHook

CURVE_POINTS = 50


@dataclass(frozen=True)
class Run:
    variant: str
    lr: float
    corrupt: float
    seed: int
    config: dict[str, Any]
    root: Path

    @property
    def folder(self) -> Path:
        """Named by the config and the files that it loads, so a changed run is never taken for a finished one."""
        digest = hashlib.sha256(config_text(self.config).encode())
        model = self.config['model']
        for name in (self.config.get('load_from'), model.get('teacher_checkpoint'), model.get('teacher_config')):
            if name and Path(name).is_file():
                digest.update(f'{Path(name).stat().st_size} {Path(name).stat().st_mtime_ns}'.encode())
        label = re.sub(r'[^\w.+-]+', '_', self.variant)[:60]
        return self.root / f'{label}_lr{self.lr:g}_seed{self.seed}_{digest.hexdigest()[:10]}'

    def read(self, name: str) -> dict[str, Any] | None:
        """What the stage ``'train'``, ``'val'`` or ``'test'`` found, if it has finished."""
        path = self.folder / f'{name}.json'
        return json.loads(path.read_text()) if path.exists() else None

    def write(self, name: str, result: dict[str, Any]) -> None:
        partial = self.folder / f'{name}.partial'
        partial.write_text(json.dumps(result))
        partial.replace(self.folder / f'{name}.json')

    def is_finished(self, split: str) -> bool:
        return self.read(split) is not None or (self.read('train') or {}).get('diverged', False)

    @property
    def log(self) -> Path:
        return self.folder.with_name(self.folder.name + '.log')


class _Diverged(Exception):
    pass


class _Recorder(Hook):
    """Collects the learning curves, and stops a run whose loss is no longer finite."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.scores: list[tuple[int, dict[str, float]]] = []
        self.seconds = 0.0

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.seconds -= time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.losses.append(float(outputs['loss'].detach()))
        self.seconds += time.perf_counter()
        if not math.isfinite(self.losses[-1]):
            raise _Diverged

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self.scores.append((runner.iter, _numbers(metrics)))

    def result(self, diverged: bool) -> dict[str, Any]:
        window = max(1, len(self.losses) // CURVE_POINTS)
        ends = range(window, len(self.losses) + 1, window)
        loss = [(end, sum(self.losses[end - window : end]) / window) for end in ends]
        return {'diverged': diverged, 'seconds': self.seconds, 'loss': loss, 'scores': self.scores}


def execute(run: Run, split: str, threads: int) -> None:
    """The body of a worker process. Its output, errors included, goes to the run's log."""
    with open(run.log, 'w') as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    torch.set_num_threads(threads)
    import_modules_from_strings(**run.config.get('custom_imports', {'imports': []}))
    if run.read('train') is None:
        _train(run)
    if not run.is_finished(split):
        _score(run, split)


def _runner(config: dict[str, Any], work_dir: Path, name: str) -> Runner:
    settings = {**config, 'work_dir': str(work_dir), 'launcher': 'none', 'resume': False, 'experiment_name': name}
    return Runner.from_cfg(Config(settings, format_python_code=False))


def _train(run: Run) -> None:
    shutil.rmtree(run.folder, ignore_errors=True)  # what an interrupted attempt left
    runner = _runner(run.config, run.folder, 'train')
    recorder = _Recorder()
    runner.register_hook(recorder)
    if not any(isinstance(hook, ExpandHook) for hook in runner.hooks):
        runner.register_hook(ExpandHook())  # Plain runs end in a merged file too, so all arms are scored alike.
    try:
        runner.train()
    except _Diverged:
        run.write('train', recorder.result(diverged=True))
        return
    nonlinear = any(isinstance(layer, Nonlinear) for layer in runner.model.modules())
    if nonlinear:
        runner.save_checkpoint(str(run.folder), 'nonlinear.pth', save_optimizer=False, save_param_scheduler=False)
    run.write('train', {**recorder.result(diverged=False), 'nonlinear': nonlinear})


def _score(run: Run, split: str) -> None:
    if (run.read('train') or {})['nonlinear']:  # It cannot be merged, so it is scored as the chain that it is.
        config = {**run.config, 'load_from': str(run.folder / 'nonlinear.pth')}
    else:
        config = {**plain_config(Config(run.config)), 'load_from': str(run.folder / MERGED_NAME)}
    runner = _runner(config, run.folder / split, split)
    run.write(split, _numbers(runner.val() if split == 'val' else runner.test()))


def _numbers(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if hasattr(value, '__float__')}
