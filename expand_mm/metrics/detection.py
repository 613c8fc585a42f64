"""VOC's and COCO's mAP with recall and precision."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.evaluation import CocoMetric, VOCMetric, eval_map

from .class_scores import distinct_names, report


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
    """``CocoMetric``, plus the same scores for its boxes at IoU 0.5. Crowds are ignored."""

    def __init__(self, score_thr: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.score_thr = score_thr

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        if self.format_only:
            return stock
        labels, detections, label_of = [], [], {category: label for label, category in enumerate(self.cat_ids)}
        for _, found in results:
            boxes = [box for box in self._coco_api.imgToAnns[found['img_id']] if box['category_id'] in label_of]
            rows = np.array([[*box['bbox'], label_of[box['category_id']], box.get('iscrowd', 0)] for box in boxes])
            rows = rows.reshape(-1, 6).astype(np.float32)
            rows[:, 2:4] += rows[:, :2]
            parts = {'': rows[rows[:, 5] == 0], '_ignore': rows[rows[:, 5] != 0]}
            labels.append({f'bboxes{kind}': part[:, :4] for kind, part in parts.items()})
            labels[-1].update({f'labels{kind}': part[:, 4] for kind, part in parts.items()})
            scored = np.column_stack([found['bboxes'], found['scores']])
            detections.append([scored[found['labels'] == label] for label in range(len(label_of))])
        ours = _class_scores(self, labels, detections, iou_thr=0.5)
        del ours['mAP']  # COCO's own is `bbox_mAP`.
        return {**stock, **ours}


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
    title = f'At IoU {options["iou_thr"]}; recall and precision at score >= {metric.score_thr}'
    return report(scores, ['AP', 'Recall', 'Precision'], title)
