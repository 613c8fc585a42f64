"""Precision and recall against a detector's score threshold, and the threshold that serves it best."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from mmengine.logging import MessageHub

THRESHOLDS = np.arange(1, 100) / 100
# The entry of a run's message hub that holds the step of the latest validation, and its threshold.
HUB_KEY = 'expand_mm_score_thr'


@dataclass(frozen=True)
class Curve:
    """One class's detections from the best score down, with the recall and precision of all down to each."""

    average_precision: float
    scores: np.ndarray
    recall: np.ndarray
    precision: np.ndarray

    def at(self, score_thr: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The recall and precision of the detections that score at least this. With none, both are zero."""
        kept = np.searchsorted(-self.scores, -np.asarray(score_thr, self.scores.dtype), side='right')
        return np.append(0, self.recall)[kept], np.append(0, self.precision)[kept]


def f1_score(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * recall * precision / np.maximum(recall + precision, np.finfo(float).tiny)


def mean_f1(curves: Collection[Curve]) -> np.ndarray:
    """Over the classes, at each of `THRESHOLDS`."""
    return np.mean([f1_score(*curve.at(THRESHOLDS)) for curve in curves], axis=0)


def best_score_thr(curves: Collection[Curve]) -> float | None:
    """The threshold with the best mean F1; of equally good ones, the middle one. None if nothing is found at all."""
    if not curves:
        return None
    scores = mean_f1(curves)
    if not scores.any():
        return None
    best = THRESHOLDS[scores == scores.max()]
    return float(best[len(best) // 2])


def note_score_thr(hub: MessageHub, score_thr: float | None) -> None:
    hub.update_info(HUB_KEY, (hub.get_info('iter'), score_thr), resumed=False)


def chosen_score_thr(hub: MessageHub) -> float | None:
    """The threshold of the latest validation, unless the weights have taken a step since."""
    step, score_thr = hub.get_info(HUB_KEY, (None, None))
    return score_thr if step == hub.get_info('iter') else None
