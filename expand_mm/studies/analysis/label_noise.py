"""Corrupted training labels: the paper's test of memorisation."""

from __future__ import annotations

import zlib
from pathlib import PurePath
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS

from ...support.errors import ExpandError


@TRANSFORMS.register_module()
class CorruptLabels:
    """Give a share of the labels another class, chosen at random. Put it right after ``LoadAnnotations``.

    A label is a box, or all of one class's pixels in one image. An image's errors follow from its
    file name, so they are the same in every epoch, run and rank. Void pixels stay void.

    Args:
        share: The probability that a label is wrong.
        num_classes: Labels are 0 to ``num_classes - 1``.
        seed: Picks another set of errors.
    """

    def __init__(self, share: float, num_classes: int, seed: int = 0) -> None:
        if not isinstance(share, (int, float)) or not 0 <= share <= 1:
            raise ExpandError(f'CorruptLabels.share must be a number from 0 to 1; got {share!r}')
        if not isinstance(num_classes, int) or num_classes < 2:
            raise ExpandError(f'CorruptLabels.num_classes must be at least 2; got {num_classes!r}')
        self.share = share
        self.num_classes = num_classes
        self.seed = seed

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        keys = [key for key in ('gt_bboxes_labels', 'gt_seg_map') if key in results]
        if not keys:
            raise ExpandError('CorruptLabels found no labels: put it after LoadAnnotations')
        random = np.random.default_rng([self.seed, zlib.crc32(PurePath(results['img_path']).name.encode())])
        for key in keys:
            labels = results[key]
            if key == 'gt_seg_map':
                table = np.arange(max(int(labels.max()) + 1, self.num_classes))
                table[: self.num_classes] = self._corrupt(table[: self.num_classes], random)
                results[key] = table[labels].astype(labels.dtype)
            else:
                results[key] = self._corrupt(labels, random)
        return results

    def _corrupt(self, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        others = (labels + random.integers(1, self.num_classes, len(labels))) % self.num_classes
        return np.where(random.random(len(labels)) < self.share, others, labels).astype(labels.dtype)
