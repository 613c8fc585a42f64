"""A comparison's learning curves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from ...plugin.metrics.class_scores import without_prefix
from ...support.files import atomic
from .metrics import in_points
from .runs import Run, Training


def plot_curves(runs: Sequence[Run], metric: str, path: Path) -> None:
    """Training loss and validation score, averaged over seeds."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout='constrained')
    loss_axes, score_axes = figure.subplots(1, 2)
    arms: dict[str, list[Training]] = {}
    for run in runs:
        if (trained := run.training()) and not trained.diverged:
            label = f'{run.variant}, lr {run.lr:g}' + (f', corrupt {run.corrupt:g}' if run.corrupt else '')
            arms.setdefault(label.replace('$', r'\$'), []).append(trained)
    for label, results in arms.items():
        loss_axes.plot(*_mean_curve([result.loss for result in results]))
        scores = [[(step, in_points(s).get(metric, math.nan)) for step, s in result.scores] for result in results]
        score_axes.plot(*_mean_curve(scores), marker='.', label=label)
    loss_axes.set(xlabel='iteration', ylabel='training loss', yscale='log')
    score_axes.set(xlabel='iteration', ylabel=f'val {without_prefix(metric)}'.replace('$', r'\$'))
    if arms:
        score_axes.legend(fontsize='small')
    with atomic(path) as partial:
        figure.savefig(partial, format='png', dpi=90)


def _mean_curve(curves: Sequence[Sequence[Sequence[float]]]) -> tuple[list[float], list[float]]:
    points = list(zip(*curves))
    return [same[0][0] for same in points], [fmean(value for _, value in same) for same in points]
