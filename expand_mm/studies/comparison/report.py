"""A comparison's table."""

from __future__ import annotations

import collections
import csv
import io
import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from ...plugin.metrics.class_scores import without_prefix
from ...support.configs import schedulers_of, type_name
from ...support.tables import as_text, format_table
from .advice import next_step
from .metrics import HEADLINES, direction
from .rows import ENOUGH_PAIRS, Difference, Row, arms_of, best_plain, difference_of, learned_nothing, values_of
from .variants import PLAIN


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
    digits = {name: _digits(name, values_of(rows, name)) for name in metrics}
    header = ['corrupt', 'lr', 'variant', 'runs', f'{split} {without_prefix(metric)}', 'over plain [95% CI]', 'verdict']
    table = [[*header, *map(without_prefix, metrics[1:]), 'step time', 'run time']]
    for arm in arms_of(rows):
        first = arm[0]
        scored = [row for row in arm if metric in row.scores]
        headline = _spread(values_of(scored, metric), digits[metric])
        others = [_mean(values_of(scored, name), digits[name]) for name in metrics[1:]]
        if not first.is_trained:
            verdict = 'before training' if scored else first.status
            table.append(['', '', first.variant, '', headline, '', verdict, *others, '', ''])
            continue
        difference = verdict = ''
        if first.variant != PLAIN:
            plain = _rivals(rows, first, metric, better)
            difference, verdict = _versus(difference_of(arm, plain, metric), better, digits[metric])
        if learned_nothing(arm, metric):
            verdict = 'nothing was learned'
        setting = [f'{first.corrupt:g}', f'{first.lr:g}', first.variant]
        table.append([*setting, _runs(arm, len(scored)), headline, difference, verdict, *others, *_times(scored)])
    if not any(row.corrupt for row in rows):
        table = [line[1:] for line in table]
    return '\n\n'.join([format_table(table), *_notes(rows, metric, better), next_step(rows, metric, split, better)])


def _rivals(rows: Sequence[Row], own: Row, metric: str, better: int) -> list[Row]:
    """The plain runs at the same rate, or at their best one if the variant keeps its own."""
    if own.own_rate:
        return best_plain(rows, own.corrupt, metric, better or 1)
    return [row for row in rows if row.arm == (own.corrupt, own.lr, PLAIN)]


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
    names = [as_text(without_prefix(metric)) for metric in metrics]
    writer.writerow(['variant', 'lr', 'corrupt', 'seed', 'split', 'status', 'seconds', *names])
    for row in rows:
        numbers = [row.seconds, *(row.scores.get(metric) for metric in metrics)]
        cells = ['' if number is None else f'{number:.5g}' for number in numbers]
        setting = [row.lr, row.corrupt, row.seed] if row.is_trained else ['', '', '']
        writer.writerow([as_text(row.variant), *setting, split, row.status, *cells])
    return text.getvalue()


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


def _versus(difference: Difference | None, better: int, digits: int) -> list[str]:
    """The difference with its interval, and the verdict."""
    if difference is None:
        return ['', 'no pair finished']
    mean = difference.mean
    half = difference.half_width
    if math.isinf(half):
        return [f'{mean:+.{digits}f}', 'one pair: too few seeds to tell']
    if difference.is_noise:
        verdict = 'within the noise'
        if difference.pairs < ENOUGH_PAIRS:
            verdict += ': too few seeds to tell'
    elif better:
        verdict = 'better' if mean * better > 0 else 'worse'
    else:
        verdict = 'higher' if mean > 0 else 'lower'
    if difference.lost_pairs:
        verdict += f', on {difference.pairs} of {difference.pairs + difference.lost_pairs} pairs'
    return [f'{mean:+.{digits}f} [{mean - half:+.{digits}f}, {mean + half:+.{digits}f}]', verdict]


def _notes(rows: Sequence[Row], metric: str, better: int) -> list[str]:
    """A gain counts only at the plain config's best learning rate, so say which that is."""
    plain = [row for row in rows if row.variant == PLAIN]
    rates = {row.lr for row in plain}
    if not better or len(rates) < 2 or not values_of(plain, metric):
        return []
    best = best_plain(plain, min(row.corrupt for row in plain), metric, better)[0].lr
    note = f'The plain config does best at lr {best:g}.'
    if best in (min(rates), max(rates)):
        note += ' That is at the edge of the grid.'
    if any(row.own_rate for row in rows):
        note += ' Variants with a rate of their own are compared with that.'
    return [note]
