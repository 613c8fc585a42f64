"""A comparison's rows and its table."""

from __future__ import annotations

import collections
import csv
import io
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from ..metrics.class_scores import without_prefix
from ..settings.keys import type_name
from ..tables import format_table
from .metrics import HEADLINES, direction, in_points
from .runs import Run
from .variants import PLAIN, schedulers_of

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

    @property
    def arm(self) -> tuple[float, float, str]:
        return self.corrupt, self.lr, self.variant


def row_of(run: Run, split: str) -> Row:
    trained = run.read('train') or {}
    scores = run.read(split)
    status = 'ok'
    if scores is None:
        status = 'diverged' if trained.get('diverged') else 'failed'
    losses = [loss for _, loss in trained.get('loss', [])]
    fell = len(losses) < 2 or fmean(losses[len(losses) // 2 :]) < fmean(losses[: len(losses) // 2])
    outcome = (status, trained.get('seconds'), in_points(scores or {}), trained.get('run_seconds'))
    return Row(run.variant, run.lr, run.corrupt, run.seed, *outcome, run.own_rate, fell)


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The mean difference, and the half-width of its interval by Student's t."""
    from scipy.stats import ttest_1samp

    mean = fmean(differences)
    if len(differences) < 2:
        return mean, math.inf
    if len(set(differences)) == 1:
        return mean, 0.0
    return mean, ttest_1samp(differences, 0).confidence_interval(CONFIDENCE).high - mean


def heading(path: str, config: Mapping[str, Any], seeds: Sequence[int]) -> str:
    loop = config['train_cfg']
    length = f'{loop["max_epochs"]} epochs' if loop.get('max_epochs') else f'{loop.get("max_iters")} iterations'
    names = map(type_name, schedulers_of(config))
    recipe = f'{length} of {type_name(config["optim_wrapper"]["optimizer"])}, {" + ".join(names) or "constant rate"}'
    return format_table([['config', 'schedule', 'seeds'], [path, recipe, ' '.join(map(str, dict.fromkeys(seeds)))]])


def summary(rows: Sequence[Row], metrics: Sequence[str], split: str, better: int | None = None) -> str:
    """``better`` is 1 if a higher score is, and -1 if a lower one is. By default the metric's name decides."""
    metric = metrics[0]
    if better is None:
        better = direction(metric)
    arms: dict[tuple[float, float, str], list[Row]] = {}
    for row in rows:
        arms.setdefault(row.arm, []).append(row)
    digits = {name: _digits(name, _values(rows, name)) for name in metrics}
    header = ['corrupt', 'lr', 'variant', 'runs', f'{split} {without_prefix(metric)}', 'over plain [95% CI]', 'verdict']
    table = [[*header, *map(without_prefix, metrics[1:]), 'step time', 'run time']]
    for (share, lr, variant), own in arms.items():
        scored = [row for row in own if metric in row.scores]
        difference = verdict = ''
        if variant != PLAIN:
            plain_lr = _best_rate(rows, share, metric, better or 1) if own[0].own_rate else lr
            difference, verdict = _versus(own, arms[share, plain_lr, PLAIN], metric, better, digits[metric])
        if scored and _learned_nothing(scored, metric):
            verdict = 'nothing was learned'
        headline = _spread(_values(scored, metric), digits[metric])
        others = [_mean(_values(scored, name), digits[name]) for name in metrics[1:]]
        cells = [f'{share:g}', f'{lr:g}', variant, _runs(own, len(scored)), headline, difference, verdict]
        table.append([*cells, *others, *_times(scored)])
    if not any(row.corrupt for row in rows):
        table = [line[1:] for line in table]
    return '\n\n'.join([format_table(table), *_notes(rows, metric, better)])


def _values(rows: Sequence[Row], metric: str) -> list[float]:
    return [row.scores[metric] for row in rows if metric in row.scores]


def _runs(rows: Sequence[Row], scored: int) -> str:
    lost = collections.Counter(row.status for row in rows if row.status != 'ok')
    return ', '.join([str(scored), *(f'{count} {status}' for status, count in lost.items())])


def _times(rows: Sequence[Row]) -> list[str]:
    if not rows:
        return ['', '']
    steps = fmean(row.seconds or 0 for row in rows)
    whole = fmean(row.run_seconds or 0 for row in rows)
    return [f'{steps:.0f} s', f'{whole:.0f} s']


def rows_text(rows: Sequence[Row], metrics: Sequence[str], split: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator='\n')
    names = [_as_text(without_prefix(metric)) for metric in metrics]
    writer.writerow(['variant', 'lr', 'corrupt', 'seed', 'split', 'status', 'seconds', *names])
    for row in rows:
        numbers = [row.seconds, *(row.scores.get(metric) for metric in metrics)]
        cells = ['' if number is None else f'{number:.5g}' for number in numbers]
        writer.writerow([_as_text(row.variant), row.lr, row.corrupt, row.seed, split, row.status, *cells])
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" + name if name.lstrip().startswith(tuple('=+-@')) else name


def _digits(metric: str, values: Sequence[float]) -> int:
    """Decimals that show three significant figures, or one decimal of a score in points."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    return 1 if not largest or without_prefix(metric) in HEADLINES else max(1, 2 - math.floor(math.log10(largest)))


def _mean(values: Sequence[float], digits: int) -> str:
    return f'{fmean(values):.{digits}f}' if values else ''


def _spread(values: Sequence[float], digits: int) -> str:
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return _mean(values, digits)
    return f'{_mean(values, digits)} ± {stdev(values):.{digits}f}'


def _learned_nothing(rows: Sequence[Row], metric: str) -> bool:
    no_score = without_prefix(metric) in HEADLINES and all(row.scores[metric] < 1 for row in rows)
    return no_score or not any(row.loss_fell for row in rows)


def _versus(own: Sequence[Row], plain: Sequence[Row], metric: str, better: int, digits: int) -> list[str]:
    pairs = [(a, b) for a, b in itertools.product(own, plain) if a.seed == b.seed]
    differences = [a.scores.get(metric, math.nan) - b.scores.get(metric, math.nan) for a, b in pairs]
    differences = [difference for difference in differences if math.isfinite(difference)]
    if not differences:
        return ['', 'no pair finished']
    mean, half = paired_interval(differences)
    if math.isinf(half):
        return [f'{mean:+.{digits}f}', 'one pair: too few seeds to tell']
    if abs(mean) <= half:
        verdict = 'within the noise'
        if len(differences) < ENOUGH_PAIRS:
            verdict += ': too few seeds to tell'
    elif better:
        verdict = 'better' if mean * better > 0 else 'worse'
    else:
        verdict = 'higher' if mean > 0 else 'lower'
    if len(differences) < len(pairs):
        verdict += f', on {len(differences)} of {len(pairs)} pairs'
    return [f'{mean:+.{digits}f} [{mean - half:+.{digits}f}, {mean + half:+.{digits}f}]', verdict]


def _best_rate(rows: Sequence[Row], share: float, metric: str, better: int) -> float:
    """The plain config's rate with the fewest runs lost, and among those the best score."""

    def merit(lr: float) -> tuple[int, float]:
        scores = [row.scores.get(metric, math.nan) for row in rows if row.arm == (share, lr, PLAIN)]
        finite = [score for score in scores if math.isfinite(score)]
        return len(finite), better * fmean(finite or [0])

    return max((row.lr for row in rows if row.variant == PLAIN), key=merit)


def _notes(rows: Sequence[Row], metric: str, better: int) -> list[str]:
    """A gain counts only at the plain config's best learning rate, so say which that is."""
    if not better:
        return [f'The name {without_prefix(metric)} does not say which way is better: pass --better higher or lower.']
    rates = {row.lr for row in rows if row.variant == PLAIN and any(other.scores for other in rows)}
    if len(rates) < 2:
        return []
    best = _best_rate(rows, min(row.corrupt for row in rows), metric, better)
    note = f'The plain config does best at lr {best:g}.'
    if best in (min(rates), max(rates)):
        note += ' That is at the edge of the grid: widen it.'
    if any(row.own_rate for row in rows):
        note += ' Variants with a rate of their own are compared with that.'
    return [note]
