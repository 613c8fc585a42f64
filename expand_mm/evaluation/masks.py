"""A segmentor's scores, as mmseg's ``IoUMetric`` counts them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import ExpandError


def confusion_of(truth: np.ndarray, found: np.ndarray, classes: int) -> np.ndarray:
    """Counts of true classes by found ones. A true value that is no class is ignored."""
    if truth.shape != found.shape:
        raise ExpandError('a true mask has another size than its image. In the test pipeline, load it after the Resize')
    counts = (truth < classes) & (found < classes)
    return np.bincount(truth[counts] * classes + found[counts], minlength=classes**2).reshape(classes, classes)


def ious_of(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither true nor found."""
    shared = confusion.diagonal()
    united = confusion.sum(0) + confusion.sum(1) - shared
    return shared / np.where(united > 0, united, np.nan)


@dataclass(frozen=True)
class MaskScores:
    confusion: np.ndarray
    image_scores: list[float]  # each image's own mean IoU
    name = 'mIoU'

    @property
    def headline(self) -> float:
        return 100 * float(np.nanmean(ious_of(self.confusion)))
