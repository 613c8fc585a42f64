"""The outcome of each run of a comparison, and what can be concluded from pairs of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ...plugin.metrics.class_scores import without_prefix
from .metrics import HEADLINES, in_points
from .runs import Run
from .variants import PLAIN

CONFIDENCE = 0.95
# With fewer pairs, the interval is over 1.2 standard deviations wide each way, and "within the noise" says little.
ENOUGH_PAIRS = 5


@dataclass(frozen=True)
class Row:
    """One run's outcome. Headline scores are in points, from 0 to 100."""

    variant: str
    lr: float
    corrupt: float
    seed: int
    status: str
    seconds: float | None
    scores: dict[str, float]
    run_seconds: float | None = None
    own_rate: bool = False
    loss_fell: bool = True
    is_trained: bool = True  # False for the checkpoint that the runs start from

    @property
    def arm(self) -> tuple[float, float, str]:
        return self.corrupt, self.lr, self.variant


@dataclass(frozen=True)
class Difference:
    """Of a variant from the plain config, over the seeds that both have finished."""

    mean: float
    half_width: float  # of its interval; infinite for one pair
    pairs: int
    lost_pairs: int

    @property
    def is_noise(self) -> bool:
        return abs(self.mean) <= self.half_width


def row_of(run: Run, split: str) -> Row:
    scores = run.scores(split)
    status = 'ok'
    if scores is None:
        status = 'diverged' if run.has_diverged() else 'failed'
    elif not scores and not run.trains:
        status = 'does not fit the model'
    row = Row(
        run.variant,
        run.lr,
        run.corrupt,
        run.seed,
        status,
        None,
        in_points(scores or {}),
        own_rate=run.own_rate,
        is_trained=run.trains,
    )
    trained = run.training()
    if trained is None:
        return row
    losses = [loss for _, loss in trained.loss]
    half = len(losses) // 2
    fell = not half or fmean(losses[half:]) < fmean(losses[:half])
    return replace(row, seconds=trained.seconds, run_seconds=trained.run_seconds, loss_fell=fell)


def arms_of(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows that differ only in their seeds."""
    arms: dict[tuple[float, float, str], list[Row]] = {}
    for row in rows:
        arms.setdefault(row.arm, []).append(row)
    return list(arms.values())


def values_of(rows: Sequence[Row], metric: str) -> list[float]:
    return [row.scores[metric] for row in rows if metric in row.scores]


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The mean difference, and the half-width of its interval by Student's t."""
    from scipy.stats import ttest_1samp

    mean = fmean(differences)
    if len(differences) < 2:
        return mean, math.inf
    if len(set(differences)) == 1:
        return mean, 0.0
    return mean, ttest_1samp(differences, 0).confidence_interval(CONFIDENCE).high - mean


def difference_of(own: Sequence[Row], plain: Sequence[Row], metric: str) -> Difference | None:
    """None if no pair has finished."""
    pairs = [(a, b) for a, b in itertools.product(own, plain) if a.seed == b.seed]
    differences = [a.scores.get(metric, math.nan) - b.scores.get(metric, math.nan) for a, b in pairs]
    finite = list(filter(math.isfinite, differences))
    if not finite:
        return None
    return Difference(*paired_interval(finite), len(finite), len(pairs) - len(finite))


def merit(arm: Sequence[Row], metric: str, better: int) -> tuple[int, float]:
    """The best arm has lost the fewest runs, and among those has the best score."""
    finite = list(filter(math.isfinite, values_of(arm, metric)))
    return len(finite), better * fmean(finite or [0])


def best_plain(rows: Sequence[Row], share: float, metric: str, better: int) -> list[Row]:
    """The plain config's runs at its best rate, with this share of wrong labels."""
    plain = [row for row in rows if row.variant == PLAIN and row.corrupt == share]
    return max(arms_of(plain), key=lambda arm: merit(arm, metric, better))


def learned_nothing(arm: Sequence[Row], metric: str) -> bool:
    scored = [row for row in arm if metric in row.scores]
    if not scored:
        return False
    no_score = without_prefix(metric) in HEADLINES and all(row.scores[metric] < 1 for row in scored)
    return no_score or not any(row.loss_fell for row in scored)
