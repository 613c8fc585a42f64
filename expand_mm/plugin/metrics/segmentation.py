"""mIoU with recall and precision."""

from __future__ import annotations

from typing import Any

import torch
from mmseg.evaluation import IoUMetric

from .class_scores import distinct_names, report


class IoUPrecisionRecall(IoUMetric):
    """``IoUMetric``, plus each class's IoU, recall and precision, in percent.

    The means of recall and precision run over the classes present in the labels. One that is never
    predicted counts as zero, where the stock ``mPrecision`` would leave it out.
    """

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        stock = super().compute_metrics(results)
        if self.format_only:
            return stock
        totals = [torch.stack(areas).double().sum(dim=0).tolist() for areas in zip(*results)]
        scores = {
            name: {'IoU': 100 * hit / union, 'Recall': 100 * hit / present, 'Precision': 100 * hit / max(predicted, 1)}
            for name, hit, union, predicted, present in zip(distinct_names(self.dataset_meta['classes']), *totals)
            if present
        }
        ours = report(scores, ['IoU', 'Recall', 'Precision'], 'Classes present in the labels')
        del ours['mIoU']  # The stock one also counts classes that are predicted but absent.
        return {**stock, **ours}
