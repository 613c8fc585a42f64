"""Anchors for the heads that take them."""

from __future__ import annotations

import math

import numpy as np

from ..images.scaling import Size

ROUNDS = 30


def anchors(box_sides: np.ndarray, labels: np.ndarray, levels: int, each: int = 3) -> list[list[Size]]:
    """k-means over the logarithms of the boxes' sides, the largest first. All classes weigh alike."""
    sides = np.log(box_sides)
    weights = 1 / np.bincount(labels)[labels]
    order = np.argsort(sides.sum(1), kind='stable')
    starts = (np.arange(levels * each) + 0.5) / (levels * each) * weights.sum()
    centres = sides[order[np.searchsorted(weights[order].cumsum(), starts)]]
    for _ in range(ROUNDS):
        nearest = np.square(sides[:, None] - centres).sum(2).argmin(1)
        for index in np.unique(nearest):
            centres[index] = np.average(sides[nearest == index], axis=0, weights=weights[nearest == index])
    found = sorted(((max(2, round(w)), max(2, round(h))) for w, h in np.exp(centres).tolist()), key=math.prod)
    return [found[start : start + each] for start in range(0, len(found), each)][::-1]
