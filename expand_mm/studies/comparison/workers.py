"""Running a comparison's jobs side by side, each in a process of its own."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Any

import torch
from mmengine.utils import ProgressBar

from .runs import Run, execute


def _gpus() -> list[str]:
    """The GPUs that this process may use, as a worker's ``CUDA_VISIBLE_DEVICES`` must name them."""
    count = torch.cuda.device_count()
    visible = os.environ.get('CUDA_VISIBLE_DEVICES')
    return visible.split(',')[:count] if visible else [str(index) for index in range(count)]


def _start_on(gpu: str | None, process: multiprocessing.Process) -> None:
    """A new process takes this one's environment, and a config's imports may start CUDA before its own code runs."""
    if gpu is None:
        process.start()
        return
    visible = ','.join(_gpus())
    os.environ['CUDA_VISIBLE_DEVICES'] = gpu
    try:
        process.start()
    finally:
        os.environ['CUDA_VISIBLE_DEVICES'] = visible


def run_all(runs: Sequence[Run], split: str, jobs: int, threads: int, scope: str | None) -> None:
    """Execute the runs that have not finished. One that fails or is killed does not stop the others."""
    waiting = [run for run in runs if not run.is_finished(split)]
    print(f'{len(runs)} runs, {len(runs) - len(waiting)} of them already finished', flush=True)
    if not waiting:
        return
    # A fork server imports the libraries once, but CUDA does not survive a fork.
    context: Any = multiprocessing.get_context('spawn' if torch.cuda.is_available() else 'forkserver')
    context.set_forkserver_preload(['expand_mm', 'torch._dynamo', f'{scope}.models', f'{scope}.engine'])
    progress = ProgressBar(len(waiting))
    active: dict[int, Any] = {}
    gpu_of: dict[int, str | None] = {}
    gpus = _gpus()
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                process = context.Process(target=execute, args=(waiting.pop(0), split, threads))
                gpu = min(gpus, key=[gpu_of[sentinel] for sentinel in active].count, default=None)
                _start_on(gpu, process)
                active[process.sentinel] = process
                gpu_of[process.sentinel] = gpu
            for sentinel in wait(list(active)):
                active.pop(sentinel).join()  # type: ignore[arg-type]
                progress.update()
    finally:
        signal.signal(signal.SIGTERM, handler)
        for process in active.values():
            process.kill()
    print()
