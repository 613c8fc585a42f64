"""VOC mAP with recall and precision."""

from __future__ import annotations

from typing import Any

from mmdet.evaluation import VOCMetric, eval_map

from ..engine.class_scores import distinct_names, report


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
        labels, detections = zip(*results)
        iou_thr = self.iou_thrs[0]
        _, curves = eval_map(
            detections, labels, iou_thr=iou_thr, logger='silent', eval_mode=self.eval_mode, use_legacy_coordinate=True
        )
        scores = {}
        for index, (name, curve) in enumerate(zip(distinct_names(self.dataset_meta['classes']), curves)):
            if curve['num_gts']:
                # The curves run from the best score down, so the threshold is a position on them.
                kept = sum(int((image[index][:, -1] >= self.score_thr).sum()) for image in detections)
                scores[name] = {
                    'AP': float(curve['ap']),
                    'Recall': float(curve['recall'][kept - 1]) if kept else 0.0,
                    'Precision': float(curve['precision'][kept - 1]) if kept else 0.0,
                }
        title = f'At IoU {iou_thr}; recall and precision at score >= {self.score_thr}'
        # Stock keys come first and keep their values, so `save_best='auto'` means what it did.
        return {**stock, **report(scores, ['AP', 'Recall', 'Precision'], title), **stock}
