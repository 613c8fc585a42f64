"""Masks whose edges were smoothed, by anti-aliasing, by resizing or by JPEG. Their true values are few."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence

import cv2
import numpy as np

from ...data.mask_facts import MaskFacts, Usage
from ...images.masks import COLOUR, Value

# One or two values that lie only along edges are thin classes, such as a drawn border. Smoothing makes more.
FEWEST_BLENDS = 3
# Smaller numbers are labels. Nothing can tell their blends from true labels, and JPEG's noise drowns them.
LEAST_CONTRAST = 64
# Colours nearer than this are one colour under JPEG's noise.
NOISE = 24
# A value with this share of its pixels inside areas of its own is a true one.
SOLID_SHARE = 0.2
# A true value has at least this share of the pixels that do not have the commonest value.
RARE_SHARE = 0.002
# A blended pixel takes one of the classes that are solid within this window.
NEARBY = np.ones((7, 7), np.uint8)
# How much farther away a class seems where it is not nearby, as a thin line never is.
DISTANT = 12
# Where three classes meet, or JPEG rings, a few pixels are this far from any blend of two. More than both of the
# following are a class.
STRANGE = 64
FEW_STRANGE = 20
STRANGE_SHARE = 0.02


def total_usage(masks: Iterable[MaskFacts]) -> dict[Value, Usage]:
    """Over all masks, the commonest value first."""
    totals: dict[Value, np.ndarray] = collections.defaultdict(lambda: np.zeros(3, int))
    for mask in masks:
        for value, usage in mask.usage.items():
            totals[value] += usage
    usages = {value: Usage(*total.tolist()) for value, total in totals.items()}
    return dict(sorted(usages.items(), key=lambda item: -item[1].pixels))


def are_blended(masks: Collection[MaskFacts], usage: dict[Value, Usage]) -> bool:
    if any(mask.is_lossy for mask in masks):
        return True
    on_edges = [value for value, each in usage.items() if _lies_on_edges(each)]
    are_many = len(on_edges) >= max(FEWEST_BLENDS, len(usage) / 2)
    return are_many and has_contrast(usage) and _rgb(usage).max() <= 255


def has_contrast(values: Iterable[Value]) -> bool:
    return bool(np.ptp(_rgb(values), axis=0).max() >= LEAST_CONTRAST)


def true_values(usage: dict[Value, Usage], is_lossy: bool) -> list[Value]:
    """The values that fill areas, and those of thin classes, which no two others blend into."""
    least = RARE_SHARE * sum(each.pixels for each in list(usage.values())[1:])
    frequent = {value: each for value, each in usage.items() if each.pixels >= least}
    solid = [value for value, each in usage.items() if each.inside >= SOLID_SHARE * each.pixels]
    thin = [value for value, each in frequent.items() if not _lies_on_edges(each)]
    thin.sort(key=lambda value: -_distance(value, next(iter(usage))))  # A faint stretch of a line is a blend too.
    found = _distinct(solid, []) if is_lossy else solid
    for value in thin:
        if _distinct([value], found) and not _is_blend_of(value, found):
            found.append(value)
    return found


def nearest_values(codes: np.ndarray, values: Sequence[Value]) -> np.ndarray:
    """For each pixel, the place in ``values`` of the class that it shows.

    The nearest value alone would put a ring of a middle grey's class around each white object.
    """
    distinct, places = np.unique(codes, return_inverse=True)
    distances = np.linalg.norm(_colours_of(distinct)[:, None] - _rgb(values), axis=2).astype(np.float32) / 3**0.5
    best = np.full(codes.shape, np.inf, np.float32)
    chosen = np.zeros(codes.shape, np.uint8)
    for index, value in enumerate(values):
        distance = distances[:, index][places].reshape(codes.shape)
        if len(values) > 2:
            solid = cv2.erode((distance < NOISE).view(np.uint8), np.ones((3, 3), np.uint8))
            is_middle = _is_blend_of(value, [other for other in values if other != value])
            distance = distance + (255 if is_middle else DISTANT) * (cv2.dilate(solid, NEARBY) == 0)
        chosen[distance < best] = index
        best = np.minimum(best, distance)
    return chosen


def has_other_class(codes: np.ndarray, values: Sequence[Value]) -> bool:
    """Whether many pixels are no blend of these values. JPEG smears a thin class into colours that each are rare."""
    distinct, counts = np.unique(codes, return_counts=True)
    strange = counts[_off_blends(_colours_of(distinct), values) > STRANGE].sum()
    return strange > max(FEW_STRANGE, STRANGE_SHARE * (codes.size - counts.max()))


def snapped(value: Value, known: Iterable[Value]) -> Value:
    """The known value that JPEG has turned into this one, or else this one."""
    nearest = min(known, key=lambda other: _distance(value, other), default=value)
    return nearest if _distance(value, nearest) < NOISE else value


def _lies_on_edges(usage: Usage) -> bool:
    return usage.between >= usage.pixels / 2 and usage.inside < SOLID_SHARE * usage.pixels


def _distinct(values: Sequence[Value], known: Sequence[Value]) -> list[Value]:
    kept: list[Value] = []
    for value in values:
        if all(_distance(value, other) >= NOISE for other in (*known, *kept)):
            kept.append(value)
    return kept


def _is_blend_of(value: Value, others: Sequence[Value]) -> bool:
    return bool(_off_blends(_rgb([value]), others)[0] < NOISE)


def _off_blends(colours: np.ndarray, values: Sequence[Value]) -> np.ndarray:
    """How far each colour is from the nearest blend of two values."""
    nearest = np.full(len(colours), np.inf)
    for start, end in itertools.combinations(_rgb(values), 2):
        line = end - start
        shares = np.clip((colours - start) @ line / (line @ line), 0, 1)
        nearest = np.minimum(nearest, np.abs(start + shares[:, None] * line - colours).max(1))
    return nearest


def _colours_of(codes: np.ndarray) -> np.ndarray:
    channels = np.column_stack([codes >> shift & 255 for shift in (16, 8, 0)])
    return np.where((codes < COLOUR)[:, None], codes[:, None], channels)


def _distance(first: Value, second: Value) -> float:
    return float(np.abs(np.subtract(first, second)).max())


def _rgb(values: Iterable[Value]) -> np.ndarray:
    return np.array([(value,) * 3 if isinstance(value, int) else value for value in values], float).reshape(-1, 3)
