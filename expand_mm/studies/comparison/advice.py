"""The one sentence that ends a comparison: what to do next."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from ...plugin.metrics.class_scores import without_prefix
from .rows import ENOUGH_PAIRS, Row, arms_of, best_plain, difference_of, learned_nothing, merit, values_of
from .variants import PLAIN


def next_step(rows: Sequence[Row], metric: str, split: str, better: int) -> str:
    """``better`` is 1 if a higher score is, -1 if a lower one is, and 0 if that is not known."""
    if any(row.status == 'failed' for row in rows):
        return 'Next: mend what the logs of the failed runs name, and run the same command again.'
    trained = [row for row in rows if row.is_trained]
    if not values_of(trained, metric):
        lowest = min(row.lr for row in trained)
        return f'Next: every run diverged, so try --lrs {lowest / 16:g} {lowest / 4:g}.'
    if not better:
        return f'Next: pass --better higher or lower, since the name {without_prefix(metric)} does not say which.'

    cleanest = min(row.corrupt for row in trained)
    arms = arms_of([row for row in trained if row.corrupt == cleanest])
    scored = [arm for arm in arms if values_of(arm, metric)]
    start = values_of([row for row in rows if not row.is_trained], metric)
    if start and all(better * fmean(values_of(arm, metric)) <= better * start[0] for arm in scored):
        return 'Next: keep the checkpoint in load_from, since no run has improved on it.'
    if all(learned_nothing(arm, metric) for arm in scored):
        return 'Next: nothing was learned, so check the labels and train for longer or at another rate.'

    plain = best_plain(trained, cleanest, metric, better)
    variants = [arm for arm in arms if arm[0].variant != PLAIN]
    rates = {row.lr for row in trained if row.variant == PLAIN}
    if wider := _wider_grid(plain, rates, metric, is_tuning=not variants):
        return f'Next: find the best rate of the plain config, with --lrs {" ".join(f"{lr:g}" for lr in wider)}.'
    if not variants:
        return f'Next: run this with --lrs {plain[0].lr:g} and without --plain-only.'
    best = max(variants, key=lambda arm: merit(arm, metric, better))
    return _about_variant(best, plain, metric, split, better)


def _wider_grid(plain: Sequence[Row], rates: set[float], metric: str, is_tuning: bool) -> list[float]:
    """The rates that are still to be tried. A single one beside a variant is taken as tuned, unless it diverged."""
    best = plain[0].lr
    if not values_of(plain, metric):
        return [min(rates) / 16, min(rates) / 4]
    if len(rates) == 1:
        return [best / 2, best, best * 2] if is_tuning else []
    if best == min(rates):
        return [best / 4, best / 2, best]
    if best == max(rates):
        return [best, best * 2, best * 4]
    return []


def _about_variant(own: Sequence[Row], plain: Sequence[Row], metric: str, split: str, better: int) -> str:
    name = f"'{own[0].variant}' at lr {own[0].lr:g}"
    difference = difference_of(own, plain, metric)
    if difference is None:
        return 'Next: keep the plain config, or lower --lrs, since no variant has finished beside it.'
    if difference.is_noise and difference.pairs < ENOUGH_PAIRS:
        return f'Next: give --seeds at least {ENOUGH_PAIRS} seeds, to tell {name} from the plain config.'
    if difference.is_noise:
        return f'Next: keep the plain config, since {name} only ties with it.'
    if difference.mean * better < 0:
        return 'Next: keep the plain config, which did best.'
    if split == 'val':
        return f'Next: confirm the gain of {name} once, with --split test and other --seeds.'
    return f'Next: train with {name}, which did better than the plain config.'
