"""Timing exported models on this machine."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

MOST_ROUNDS = 30
FEWEST_ROUNDS = 3


def milliseconds(calls: Sequence[Callable[[], object]], enough_seconds: float = 1) -> list[float]:
    """Each call's best time, which other work on the machine changes least. They take turns."""
    rounds = []
    began = time.perf_counter()
    for count in range(1, MOST_ROUNDS + 1):
        rounds.append(list(map(_seconds, calls)))
        if count >= FEWEST_ROUNDS and time.perf_counter() - began > enough_seconds:
            break
    return [1000 * min(times) for times in zip(*rounds)]


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
