"""A segmentor's scores, as mmseg's ``IoUMetric`` counts them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...images.masks import ious_of


@dataclass(frozen=True)
class MaskScores:
    confusion: np.ndarray
    image_scores: list[float]  # each image's own mean IoU
    name = 'mIoU'

    @property
    def headline(self) -> float:
        return 100 * float(np.nanmean(ious_of(self.confusion)))
