"""A detector's scores, by the stock metrics."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ...plugin.metrics.curves import IOU, average_precisions, coco_curves, match_coco, voc_curves
from ...plugin.metrics.threshold import Curve, best_score_thr
from ...support.errors import ExpandError
from ...support.quiet import quiet
from ..predictors.predictor import Detections
from . import matching
from .labelled import TrueBoxes

COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()


@dataclass(frozen=True)
class BoxScores:
    """Means run over the classes that the labels show."""

    truths: Sequence[TrueBoxes]
    found: Sequence[Detections]
    classes: int
    voc_mode: str | None
    adds_pixel: bool = False
    name = 'mAP50'

    @functools.cached_property
    def curves(self) -> dict[int, Curve]:
        """At IoU 0.5, by label, by VOC's rules if the config has VOC's metric, and else by COCO's."""
        if all(truth.ignored.all() for truth in self.truths):
            raise ExpandError('these images have no box to score a model on')
        if self.voc_mode is None:
            return coco_curves(self._matched_at_half, range(self.classes))
        detections = [self._by_class(found) for found in self.found]
        return voc_curves(list(map(_as_voc, self.truths)), detections, IOU, self.voc_mode, self.adds_pixel)

    @property
    def headline(self) -> float:
        return 100 * float(np.mean([curve.average_precision for curve in self.curves.values()]))

    @property
    def best_score_thr(self) -> float | None:
        return best_score_thr(self.curves.values())

    def strict_precisions(self) -> dict[int, float]:
        """Each class's AP over the IoU thresholds from 0.5 to 0.95, by pycocotools."""
        evaluation = self._matched(COCO_IOUS)
        return {label: float(average_precisions(evaluation, label).mean()) for label in self.curves}

    def confusion(self, index: int, score_thr: float) -> np.ndarray:
        """One image's counts of true classes by found ones. The last row and column stand for nothing."""
        found = self.found[index]
        hits = self._hits[index][found.scores >= score_thr]
        return matching.confusion_of(self.truths[index], found.above(score_thr), hits, self.classes, self.adds_pixel)

    @functools.cached_property
    def _hits(self) -> list[np.ndarray]:
        if self.voc_mode is None:
            return matching.coco_hits(self._matched_at_half, self.truths, self.found)
        return [matching.voc_hits(truth, found, self.adds_pixel) for truth, found in zip(self.truths, self.found)]

    @functools.cached_property
    def _matched_at_half(self) -> COCOeval:
        return self._matched([IOU])

    def _by_class(self, found: Detections) -> list[np.ndarray]:
        rows = np.column_stack([found.boxes, found.scores])
        return [rows[found.labels == label] for label in range(self.classes)]

    def _matched(self, ious: Sequence[float]) -> COCOeval:
        objects: list[dict[str, Any]] = []
        results = []
        for image, (truth, found) in enumerate(zip(self.truths, self.found)):
            for box, label, ignored in zip(truth.boxes.tolist(), truth.labels.tolist(), truth.ignored.tolist()):
                objects.append({**_as_coco(image, box, label), 'id': len(objects) + 1, 'iscrowd': int(ignored)})
            for box, label, score in zip(found.boxes.tolist(), found.labels.tolist(), found.scores.tolist()):
                results.append({**_as_coco(image, box, label), 'score': score})
        images = range(len(self.truths))
        labels = range(self.classes)
        coco = COCO()
        coco.dataset = {'info': {}, 'annotations': objects}
        coco.dataset.update(images=[{'id': image} for image in images], categories=[{'id': label} for label in labels])
        with quiet():
            coco.createIndex()
        return match_coco(coco, results, images, labels, ious)


def _as_voc(truth: TrueBoxes) -> dict[str, np.ndarray]:
    return {
        'bboxes': truth.boxes[~truth.ignored],
        'labels': truth.labels[~truth.ignored],
        'bboxes_ignore': truth.boxes[truth.ignored],
        'labels_ignore': truth.labels[truth.ignored],
    }


def _as_coco(image: int, box: list[float], label: int) -> dict[str, Any]:
    left, top, right, bottom = box
    sides = [right - left, bottom - top]
    return {'image_id': image, 'category_id': label, 'bbox': [left, top, *sides], 'area': sides[0] * sides[1]}
