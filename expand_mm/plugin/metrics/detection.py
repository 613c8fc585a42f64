"""VOC's and COCO's mAP with recall and precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.evaluation import CocoMetric, VOCMetric
from mmengine.logging import MessageHub, print_log

from .class_scores import distinct_names, report
from .curves import IOU, coco_curves, match_coco, voc_curves
from .threshold import Curve, best_score_thr, mean_f1, note_score_thr

COLUMNS = ('AP', 'Recall', 'Precision')


class VOCPrecisionRecall(VOCMetric):
    """``VOCMetric``, plus each class's AP, recall and precision at the first IoU threshold.

    Means run over the classes present in the labels. One that is never predicted counts as zero.

    Args:
        score_thr: Recall and precision count the detections that score at least this.
        chooses_threshold: Whether to note the threshold with the best F1 for the run's checkpoints.
    """

    def __init__(self, score_thr: float = 0.5, chooses_threshold: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_thr = score_thr
        self.chooses_threshold = chooses_threshold

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        truths, detections = zip(*results)
        curves = voc_curves(truths, detections, self.iou_thrs[0], self.eval_mode, adds_pixel=True)  # as the stock mAP
        # Stock keys come first and keep their values, so `save_best='auto'` means what it did.
        return {**stock, **_class_scores(self, curves, self.iou_thrs[0]), **stock}


class CocoPrecisionRecall(CocoMetric):
    """``CocoMetric``, plus the same scores for its boxes at IoU 0.5. Crowds count as in pycocotools."""

    def __init__(self, score_thr: float = 0.5, chooses_threshold: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_thr = score_thr
        self.chooses_threshold = chooses_threshold

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        if self.format_only:
            return stock
        predictions = [found for _, found in results]
        image_ids = [found['img_id'] for found in predictions]
        evaluation = match_coco(self._coco_api, self._as_results(predictions), image_ids, self.cat_ids)
        ours = _class_scores(self, coco_curves(evaluation, self.cat_ids), IOU)
        del ours['mAP']  # COCO's own is `bbox_mAP`.
        return {**stock, **ours}

    def _as_results(self, predictions: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [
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


def _class_scores(
    metric: VOCPrecisionRecall | CocoPrecisionRecall, curves: Mapping[int, Curve], iou: float
) -> dict[str, float]:
    names = distinct_names(metric.dataset_meta['classes'])
    scores = {}
    for label, curve in curves.items():
        if label < len(names):
            recall, precision = curve.at(metric.score_thr)
            scores[names[label]] = dict(zip(COLUMNS, (curve.average_precision, float(recall), float(precision))))
    reported = report(scores, COLUMNS, f'At IoU {iou}; recall and precision at score >= {metric.score_thr}')
    if metric.chooses_threshold:
        best = best_score_thr(curves.values())
        note_score_thr(MessageHub.get_current_instance(), best)
        if best is not None:
            print_log(f'The mean F1 is best at score >= {best}: {mean_f1(curves.values()).max():.3f}', 'current')
    return reported
