"""A detector's scores, by the stock metrics."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.evaluation import bbox_overlaps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..errors import ExpandError
from ..inference.predictor import Detections
from ..metrics.curves import IOU, average_precisions, coco_curves, match_coco, voc_curves
from ..metrics.threshold import Curve, best_score_thr
from ..quiet import quiet
from .labelled import TrueBoxes

COCO_IOUS = np.linspace(0.5, 0.95, 10).tolist()


@dataclass(frozen=True)
class BoxScores:
    """Means run over the classes that the labels show."""

    truths: Sequence[TrueBoxes]
    found: Sequence[Detections]
    classes: int
    voc_mode: str | None
    name = 'mAP50'

    @functools.cached_property
    def curves(self) -> dict[int, Curve]:
        """At IoU 0.5, by label, as the config's own metric counts."""
        if all(truth.ignored.all() for truth in self.truths):
            raise ExpandError('these images have no box to score a model on')
        if self.voc_mode is None:
            return coco_curves(self._matched([IOU]), range(self.classes))
        detections = [self._by_class(found) for found in self.found]
        return voc_curves(list(map(_as_voc, self.truths)), detections, IOU, self.voc_mode)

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
        truth = self.truths[index]
        found = self.found[index].above(score_thr)
        counts = np.zeros((self.classes + 1, self.classes + 1), int)
        is_free = ~truth.ignored
        overlaps = bbox_overlaps(found.boxes, truth.boxes)
        is_excused = (bbox_overlaps(found.boxes, truth.boxes[truth.ignored], mode='iof') >= IOU).any(1)
        for label, own, excused in zip(found.labels, overlaps, is_excused):
            merit = (own + (truth.labels == label)) * (is_free & (own >= IOU))  # Its own class comes first.
            if merit.any():
                is_free[merit.argmax()] = False
                counts[truth.labels[merit.argmax()], min(label, self.classes)] += 1
            elif not excused and label < self.classes:
                counts[-1, label] += 1
        np.add.at(counts[:, -1], truth.labels[is_free], 1)
        return counts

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
