"""A colour for each class."""

from __future__ import annotations

import colorsys

import numpy as np


def class_colours(count: int) -> np.ndarray:
    """Rows of red, green and blue from 0 to 1. Hues are a golden angle apart, so neighbouring labels differ most."""
    hues = ((0.6 + 0.618 * label) % 1 for label in range(count))
    return np.array([colorsys.hsv_to_rgb(hue, 0.9, 1 - 0.3 * (label // 8 % 2)) for label, hue in enumerate(hues)])
