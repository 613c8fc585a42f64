"""Which true box each found one has hit. The metric's own matching decides, so counts and scores cannot disagree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from mmdet.evaluation import bbox_overlaps
from mmdet.evaluation.functional.mean_ap import tpfp_default
from pycocotools.cocoeval import COCOeval

from ...plugin.metrics.curves import IOU
from ..predictors.predictor import Detections
from .labelled import TrueBoxes

# What a found box has in place of a true box's index.
FALSE = -1
EXCUSED = -2  # It lies on a crowd, or on a box that is marked as difficult.


def voc_hits(truth: TrueBoxes, found: Detections, adds_pixel: bool) -> np.ndarray:
    hits = np.full(len(found), FALSE)
    for label in np.unique(found.labels):
        own = np.flatnonzero(found.labels == label)
        wanted = np.flatnonzero((truth.labels == label) & ~truth.ignored)
        ignored = truth.boxes[(truth.labels == label) & truth.ignored]
        rows = np.column_stack([found.boxes[own], found.scores[own]])
        (is_hit,), (is_false,) = tpfp_default(rows, truth.boxes[wanted], ignored, IOU, use_legacy_coordinate=adds_pixel)
        hits[own[is_false == 0]] = EXCUSED
        if is_hit.any():
            hitting = own[is_hit > 0]
            overlaps = bbox_overlaps(found.boxes[hitting], truth.boxes[wanted], use_legacy_coordinate=adds_pixel)
            hits[hitting] = wanted[overlaps.argmax(1)]
    return hits


def coco_hits(evaluation: COCOeval, truths: Sequence[TrueBoxes], found: Sequence[Detections]) -> list[np.ndarray]:
    """For each image. The evaluation must number true boxes, and found ones, from 1 in the order given here."""
    first_true = np.cumsum([1, *(len(truth.labels) for truth in truths)])
    first_found = np.cumsum([1, *map(len, found)])
    hits = [np.full(len(own), FALSE) for own in found]
    for result in filter(None, evaluation.evalImgs):
        image = result['image_id']
        places = np.array(result['dtIds'], int) - first_found[image]
        true_ids = result['dtMatches'][0].astype(int)
        hits[image][places] = np.where(true_ids > 0, true_ids - first_true[image], FALSE)
        hits[image][places[result['dtIgnore'][0].astype(bool)]] = EXCUSED
    return hits


def confusion_of(truth: TrueBoxes, found: Detections, hits: np.ndarray, classes: int, adds_pixel: bool) -> np.ndarray:
    """Counts of true classes by found ones. The last row and column stand for nothing.

    A false box that lies on a missed one of another class counts once, as a confusion of the two.
    """
    counts = np.zeros((classes + 1, classes + 1), int)
    is_missed = ~truth.ignored
    is_missed[hits[hits >= 0]] = False
    right = found.labels[hits >= 0]
    np.add.at(counts, (right, right), 1)
    is_false = (hits == FALSE) & (found.labels < classes)
    overlaps = bbox_overlaps(found.boxes[is_false], truth.boxes, use_legacy_coordinate=adds_pixel)
    for label, own in zip(found.labels[is_false], overlaps):
        under = own * (is_missed & (truth.labels != label) & (own >= IOU))
        if under.any():
            is_missed[under.argmax()] = False
            counts[truth.labels[under.argmax()], label] += 1
        else:
            counts[-1, label] += 1
    np.add.at(counts[:, -1], truth.labels[is_missed], 1)
    return counts
