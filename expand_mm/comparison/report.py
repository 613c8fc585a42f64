"""A comparison's rows, table and learning curves."""

from __future__ import annotations

import csv
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ..errors import ExpandError
from ..tables import format_table
from .runs import Run
from .variants import PLAIN

HEADLINES = ('pascal_voc/mAP', 'coco/bbox_mAP', 'mIoU', 'mDice')
COMPANIONS = ('mRecall', 'mPrecision')
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Row:
    """One run's outcome. Scores are in points, from 0 to 100."""

    variant: str
    lr: float
    corrupt: float
    seed: int
    status: str
    seconds: float | None
    scores: dict[str, float]

    @property
    def arm(self) -> tuple[float, float, str]:
        return self.corrupt, self.lr, self.variant


def row_of(run: Run, split: str) -> Row:
    trained, scores = run.read('train') or {}, run.read(split)
    status = 'ok' if scores is not None else 'diverged' if trained.get('diverged') else 'failed'
    return Row(run.variant, run.lr, run.corrupt, run.seed, status, trained.get('seconds'), in_points(scores or {}))


def in_points(scores: dict[str, float]) -> dict[str, float]:
    """Scale mmdet's fractions as mmseg does its own."""
    return {name: value * (100 if name.startswith(('pascal_voc/', 'coco/')) else 1) for name, value in scores.items()}


def choose_metrics(rows: Sequence[Row], wanted: str | None) -> list[str]:
    """The metric to compare on, then recall and precision if they were reported."""
    names = list(dict.fromkeys(name for row in rows for name in row.scores))
    if not names:
        return [wanted or 'score']
    choices = [name for name in names if wanted in (name, _short(name))] if wanted else [*HEADLINES, *names]
    headline = next((name for name in choices if name in names), None)
    if headline is None:
        raise ExpandError(f'--metric {wanted} was not reported. The runs are kept; choose from: {", ".join(names)}')
    return [headline, *(name for name in names if _short(name) in COMPANIONS and name != headline)]


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The mean difference, and the half-width of its interval by Student's t."""
    from scipy.stats import t

    count = len(differences)
    if count < 2:
        return fmean(differences), math.inf
    return fmean(differences), t.ppf((1 + CONFIDENCE) / 2, count - 1) * stdev(differences) / math.sqrt(count)


def summary(rows: Sequence[Row], metrics: Sequence[str], split: str) -> str:
    metric, noisy = metrics[0], any(row.corrupt for row in rows)
    arms: dict[tuple[float, float, str], list[Row]] = {}
    for row in rows:
        arms.setdefault(row.arm, []).append(row)
    header = ['lr', 'variant', 'runs', f'{split} {_short(metric)}', 'over plain [95% CI]', 'verdict']
    table = [['corrupt'] * noisy + header + [*map(_short, metrics[1:]), 'step time']]
    for (share, lr, variant), own in arms.items():
        good = [row for row in own if metric in row.scores]
        statuses = [row.status for row in own if row.status != 'ok']
        runs = ', '.join([str(len(good)), *(f'{statuses.count(s)} {s}' for s in dict.fromkeys(statuses))])
        versus = ['', ''] if variant == PLAIN else _versus(own, arms[share, lr, PLAIN], metric)
        means = [f'{fmean(row.scores[name] for row in good):.1f}' if good else '' for name in metrics[1:]]
        seconds = f'{fmean(row.seconds or 0 for row in good):.0f} s' if good else ''
        cells = [f'{lr:g}', variant, runs, _spread([row.scores[metric] for row in good]), *versus, *means, seconds]
        table.append([f'{share:g}'] * noisy + cells)
    return '\n\n'.join([format_table(table), *_best_rate(arms, metric)])


def write_rows(rows: Sequence[Row], metrics: Sequence[str], split: str, path: Path) -> None:
    with open(path, 'w', newline='', encoding='utf-8') as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(['variant', 'lr', 'corrupt', 'seed', 'split', 'status', 'seconds', *map(_short, metrics)])
        for row in rows:
            # A spreadsheet would run a name that starts like a formula.
            name = "'" + row.variant if row.variant.startswith(tuple('=+-@')) else row.variant
            numbers = [row.seconds, *(row.scores.get(metric) for metric in metrics)]
            cells = ['' if number is None else f'{number:.2f}' for number in numbers]
            writer.writerow([name, row.lr, row.corrupt, row.seed, split, row.status, *cells])


def plot_curves(runs: Sequence[Run], metric: str, path: Path) -> None:
    """Training loss and validation score, averaged over seeds."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout='constrained')
    loss_axes, score_axes = figure.subplots(1, 2)
    arms: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        if (trained := run.read('train')) and not trained['diverged']:
            label = f'{run.variant}, lr {run.lr:g}' + (f', corrupt {run.corrupt:g}' if run.corrupt else '')
            arms.setdefault(label.replace('$', r'\$'), []).append(trained)
    for label, results in arms.items():
        loss_axes.plot(*_mean_curve([result['loss'] for result in results]))
        scores = [[(step, in_points(s).get(metric, math.nan)) for step, s in result['scores']] for result in results]
        score_axes.plot(*_mean_curve(scores), marker='.', label=label)
    loss_axes.set(xlabel='iteration', ylabel='training loss', yscale='log')
    score_axes.set(xlabel='iteration', ylabel=f'val {_short(metric)}')
    if arms:
        score_axes.legend(fontsize='small')
    figure.savefig(path, dpi=90)


def _mean_curve(curves: Sequence[Sequence[Sequence[float]]]) -> tuple[list[float], list[float]]:
    points = list(zip(*curves))
    return [same[0][0] for same in points], [fmean(value for _, value in same) for same in points]


def _short(name: str) -> str:
    return name.rpartition('/')[2]


def _spread(values: Sequence[float]) -> str:
    if not values:
        return ''
    return f'{fmean(values):.1f}' + (f' ± {stdev(values):.1f}' if len(values) > 1 else '')


def _versus(own: Sequence[Row], plain: Sequence[Row], metric: str) -> list[str]:
    pairs = [(a, b) for a, b in itertools.product(own, plain) if a.seed == b.seed]
    differences = [a.scores[metric] - b.scores[metric] for a, b in pairs if metric in a.scores and metric in b.scores]
    if not differences:
        return ['', 'no pair finished']
    mean, half = paired_interval(differences)
    if math.isinf(half):
        return [f'{mean:+.1f}', 'one pair: noise unknown']
    verdict = 'within the noise' if abs(mean) <= half else 'better' if mean > 0 else 'worse'
    if len(differences) < len(pairs):
        verdict += f', on {len(differences)} of {len(pairs)} pairs'
    return [f'{mean:+.1f} [{mean - half:+.1f}, {mean + half:+.1f}]', verdict]


def _best_rate(arms: dict[tuple[float, float, str], list[Row]], metric: str) -> list[str]:
    """A gain counts only at the plain config's best learning rate, so say which that is."""
    cleanest = min(share for share, _, _ in arms)
    plain = {lr: rows for (share, lr, variant), rows in arms.items() if variant == PLAIN and share == cleanest}
    if len(plain) < 2 or not any(row.scores for rows in plain.values() for row in rows):
        return []
    best = max(plain, key=lambda lr: fmean(row.scores.get(metric, 0) for row in plain[lr]))
    edge = ' That is at the edge of the grid: widen it.' if best in (min(plain), max(plain)) else ''
    return [f'The plain config does best at lr {best:g}.{edge}']
