"""The size that an image is scaled to before a model sees it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

# Width and height in pixels.
Size = tuple[int, int]
# 'stretch': to exactly the size. 'fit': with its aspect ratio, to fit in the size. 'fit_turned': the same, but a
# portrait image fits in the size turned upright, as with mmcv's `keep_ratio`.
Mode = Literal['stretch', 'fit', 'fit_turned']


@dataclass(frozen=True)
class Scaling:
    size: Size
    mode: Mode
    interpolation: str = 'bilinear'

    def of(self, own: Size) -> Size:
        """The size of an image of its ``own`` size, rounded as the stock transforms round it."""
        if self.mode == 'stretch':
            return self.size
        if self.mode == 'fit_turned':
            return _fit_turned(own, self.size)
        return _fit_turned(own, _times(own, self.factors(own)[0]))  # mmdet's FixShapeResize rounds twice.

    def factors(self, own: Size) -> tuple[float, float]:
        """What the stock transforms multiply the boxes' two coordinates by."""
        if self.mode == 'fit':
            factor = float(fit_factor(self.size, own))
            return factor, factor
        width, height = self.of(own)
        return width / own[0], height / own[1]


def fit_factor(size: Size, own: Size | np.ndarray) -> np.ndarray:
    """What makes an image just fit in ``size``. ``own`` may hold the sizes of many, as rows."""
    return np.divide(size, own).min(-1)


def _fit_turned(own: Size, size: Size) -> Size:
    return _times(own, min(max(size) / max(own), min(size) / min(own)))


def _times(own: Size, factor: float) -> Size:
    return max(1, int(own[0] * factor + 0.5)), max(1, int(own[1] * factor + 0.5))
