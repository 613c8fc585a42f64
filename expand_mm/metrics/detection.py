"""VOC's and COCO's mAP with recall and precision."""

from __future__ import annotations

import collections
import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.evaluation import CocoMetric, VOCMetric, eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .class_scores import distinct_names, report

IOU = 0.5
COLUMNS = ('AP', 'Recall', 'Precision')


class VOCPrecisionRecall(VOCMetric):
    """``VOCMetric``, plus each class's AP, recall and precision at the first IoU threshold.

    Means run over the classes present in the labels. One that is never predicted counts as zero.

    Args:
        score_thr: Recall and precision count the detections that score at least this.
    """

    def __init__(self, score_thr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_thr = score_thr

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        options = {'iou_thr': self.iou_thrs[0], 'eval_mode': self.eval_mode, 'use_legacy_coordinate': True}
        # Stock keys come first and keep their values, so `save_best='auto'` means what it did.
        return {**stock, **_class_scores(self, *zip(*results), **options), **stock}


class CocoPrecisionRecall(CocoMetric):
    """``CocoMetric``, plus the same scores for its boxes at IoU 0.5. Crowds count as in pycocotools."""

    def __init__(self, score_thr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_thr = score_thr

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        if self.format_only:
            return stock
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools reports on its progress.
            scores = self._class_scores([found for _, found in results])
        ours = report(scores, COLUMNS, _title(IOU, self.score_thr))
        del ours['mAP']  # COCO's own is `bbox_mAP`.
        return {**stock, **ours}

    def _class_scores(self, predictions: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float]]:
        """By pycocotools' own matching, in which a crowd excuses any number of detections inside it."""
        boxes = [
            {
                'image_id': found['img_id'],
                'category_id': self.cat_ids[label],
                'bbox': self.xyxy2xywh(box),
                'score': score,
            }
            for found in predictions
            for box, score, label in zip(found['bboxes'], found['scores'].tolist(), found['labels'])
            if label < len(self.cat_ids)
        ]
        evaluation = COCOeval(self._coco_api, self._coco_api.loadRes(boxes) if boxes else COCO(), 'bbox')
        settings = evaluation.params
        settings.catIds = self.cat_ids
        settings.imgIds = [found['img_id'] for found in predictions]
        settings.iouThrs = np.array([IOU])
        settings.areaRng = settings.areaRng[:1]  # all sizes
        settings.maxDets = [max(len(found['scores']) for found in predictions)]
        evaluation.evaluate()
        evaluation.accumulate()
        matches = collections.defaultdict(list)
        for image in filter(None, evaluation.evalImgs):
            matches[image['category_id']].append(image)

        scores = {}
        for name, category in zip(distinct_names(self.dataset_meta['classes']), self.cat_ids):
            objects = sum(int((image['gtIgnore'] == 0).sum()) for image in matches[category])
            if objects:
                hits = np.concatenate([self._hits(image) for image in matches[category]])
                curve = evaluation.eval['precision'][0, :, settings.catIds.index(category), 0, 0]
                precision = float(hits.mean()) if len(hits) else 0.0
                scores[name] = {'AP': float(curve.mean()), 'Recall': int(hits.sum()) / objects, 'Precision': precision}
        return scores

    def _hits(self, image: Mapping[str, Any]) -> np.ndarray:
        """For each detection that counts, whether it found an object."""
        counts = (np.array(image['dtScores']) >= self.score_thr) & ~image['dtIgnore'][0]
        return image['dtMatches'][0][counts] > 0


def _title(iou: float, score_thr: float) -> str:
    return f'At IoU {iou}; recall and precision at score >= {score_thr}'


def _class_scores(metric: Any, labels: Sequence[Any], detections: Sequence[Any], **options: Any) -> dict[str, float]:
    _, curves = eval_map(detections, labels, logger='silent', **options)
    scores = {}
    for index, (name, curve) in enumerate(zip(distinct_names(metric.dataset_meta['classes']), curves)):
        if curve['num_gts']:
            # The curves run from the best score down, so the threshold is a position on them.
            kept = sum(int((image[index][:, -1] >= metric.score_thr).sum()) for image in detections)
            scores[name] = {
                'AP': float(curve['ap']),
                'Recall': float(curve['recall'][kept - 1]) if kept else 0.0,
                'Precision': float(curve['precision'][kept - 1]) if kept else 0.0,
            }
    return report(scores, COLUMNS, _title(options['iou_thr'], metric.score_thr))
