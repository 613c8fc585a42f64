"""Timing exported models on this machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence

MOST_ROUNDS = 30
FEWEST_ROUNDS = 3
ENOUGH_SECONDS = 1.0


def milliseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """Each call's median time. They take turns, so that a busy moment slows all alike."""
    rounds = []
    began = time.perf_counter()
    for count in range(1, MOST_ROUNDS + 1):
        rounds.append(list(map(_seconds, calls)))
        if count >= FEWEST_ROUNDS and time.perf_counter() - began > ENOUGH_SECONDS:
            break
    return [1000 * statistics.median(times) for times in zip(*rounds)]


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
