"""Each class's precision and recall curve, by the matching of mmdet's VOC metric or of pycocotools."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.evaluation import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ...support.quiet import quiet
from .threshold import Curve

IOU = 0.5


def voc_curves(
    truths: Sequence[Mapping[str, np.ndarray]],
    detections: Sequence[Sequence[np.ndarray]],
    iou: float,
    eval_mode: str,
    adds_pixel: bool,
) -> dict[int, Curve]:
    """By label, for the classes that the labels show. The arguments are in the forms of mmdet's ``eval_map``."""
    options = {'iou_thr': iou, 'eval_mode': eval_mode, 'use_legacy_coordinate': adds_pixel, 'logger': 'silent'}
    _, results = eval_map(detections, truths, **options)
    curves = {}
    for label, result in enumerate(results):
        if result['num_gts']:
            scores = np.concatenate([image[label][:, -1] for image in detections])
            curves[label] = Curve(float(result['ap']), -np.sort(-scores), result['recall'], result['precision'])
    return curves


def match_coco(
    truth: COCO,
    boxes: list[dict[str, Any]],
    image_ids: Sequence[int],
    category_ids: Sequence[int],
    ious: Sequence[float] = (IOU,),
) -> COCOeval:
    """pycocotools' own matching, in which a crowd excuses any number of detections inside it. No box is left out."""
    with quiet():
        evaluation = COCOeval(truth, truth.loadRes(boxes) if boxes else COCO(), 'bbox')
        settings = evaluation.params
        settings.catIds = list(category_ids)
        settings.imgIds = list(image_ids)
        settings.iouThrs = np.array(ious)
        settings.areaRng = settings.areaRng[:1]  # all sizes
        settings.maxDets = [max(len(boxes), 1)]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation


def average_precisions(evaluation: COCOeval, category: int) -> np.ndarray:
    """A class's AP at each of the evaluation's IoU thresholds."""
    return evaluation.eval['precision'][:, :, evaluation.params.catIds.index(category), 0, 0].mean(1)


def coco_curves(evaluation: COCOeval, category_ids: Sequence[int]) -> dict[int, Curve]:
    """By label, at the first IoU threshold, for the classes that the labels show."""
    matches = collections.defaultdict(list)
    for image in filter(None, evaluation.evalImgs):
        matches[image['category_id']].append(image)
    curves = {}
    for label, category in enumerate(category_ids):
        images = matches[category]
        objects = sum(int((image['gtIgnore'] == 0).sum()) for image in images)
        if not objects:
            continue
        scores = np.concatenate([image['dtScores'] for image in images])
        hits = np.concatenate([image['dtMatches'][0] > 0 for image in images])
        counts = ~np.concatenate([image['dtIgnore'][0] for image in images]).astype(bool)
        order = np.argsort(-scores[counts], kind='stable')
        found = hits[counts][order].cumsum()
        precision = found / np.arange(1, len(found) + 1)
        average = float(average_precisions(evaluation, category)[0])
        curves[label] = Curve(average, scores[counts][order], found / objects, precision)
    return curves
