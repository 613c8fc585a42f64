"""Timing arms in turns, and measuring peak memory."""

from __future__ import annotations

import argparse
import logging
import platform
import random
import time
import warnings
from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
import torch
from torch.profiler import ProfilerActivity, profile

from .arms import Arm, Step

Seconds = npt.NDArray[np.float64]


def parse_arguments(parser: argparse.ArgumentParser, rounds: int) -> argparse.Namespace:
    parser.add_argument('--device', choices=['cpu', 'cuda'], default='cpu')
    parser.add_argument('--amp', action='store_true', help='run under autocast')
    parser.add_argument('--rounds', type=int, default=rounds, help='turns that each arm takes')
    args = parser.parse_args()
    if args.device == 'cuda' and not torch.cuda.is_available():
        parser.error('--device cuda: torch finds no GPU')
    logging.disable(logging.WARNING)
    warnings.simplefilter('ignore')
    name = torch.cuda.get_device_name() if args.device == 'cuda' else f'{platform.machine()} CPU'
    print(f'{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, autocast {args.amp}\n', flush=True)
    return args


def take_turns(steps: Mapping[str, Step], rounds: int, device: str) -> dict[str, Seconds]:
    """Each arm's seconds in every round, after a round of warming up.

    Arms take turns in a shuffled order, since a step's page faults depend on the step before it.
    """
    names, order = list(steps), random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds + 1):
        for name in order.sample(names, len(names)):
            start = _clock(device)
            steps[name]()
            times[name].append(_clock(device) - start)
    return {name: np.array(seconds[1:]) for name, seconds in times.items()}


def ratio(seconds: Seconds, base: Seconds) -> float:
    return float(np.median(seconds) / np.median(base))


def interval(seconds: Seconds, base: Seconds) -> tuple[float, float]:
    """A 95% interval for ``ratio``, from resampling whole rounds."""
    rounds = np.random.default_rng(0).integers(len(base), size=(2000, len(base)))
    low, high = np.percentile(np.median(seconds[rounds], axis=1) / np.median(base[rounds], axis=1), [2.5, 97.5])
    return low, high


def peak_bytes(arm: Arm) -> int:
    """The most that tensors hold during a training step, the model and its optimizer state included."""
    arm.train()
    states = [value for state in arm.optimizer.optimizer.state.values() for value in state.values()]
    held = sum(tensor.nbytes for tensor in [*arm.model.parameters(), *states, arm.images] if torch.is_tensor(tensor))
    if arm.device == 'cuda':
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        arm.train()
        return held + torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        arm.train()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == '[memory]']
    changes = [event.nbytes() for event in events]
    return held + int(torch.tensor(changes).cumsum(0).max())


def _clock(device: str) -> float:
    if device == 'cuda':
        torch.cuda.synchronize()
    return time.perf_counter()
