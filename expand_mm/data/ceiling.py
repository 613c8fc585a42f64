"""The ceiling: the best score that a model could reach, once the images are scaled and the head's limits apply.

Tiny boxes, thin masks and a low limit on detections all show in this one figure.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS
from mmengine.structures import BaseDataElement

from ..images.masks import IGNORED, ious_of
from ..images.scaling import Size
from ..support.configs import values_under, without_builders
from ..support.quiet import quiet
from .head_families import finest_grid

# `init` raises the size until the ceiling is at least this.
GOAL = 0.95
# The side, in pixels, below which a head with anchors begins to miss boxes.
SMALLEST_ANCHORED = 4
# How many images `check` looks at, from all over the split, and how many pixels at most.
SOME_IMAGES = 100
SOME_PIXELS = 100_000_000


@dataclass(frozen=True)
class HeadLimits:
    least_side: float  # A box with a shorter side is found only by chance.
    most_boxes: float = math.inf  # in one image
    longest_side: float = math.inf

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> HeadLimits:
        """An anchor-free head can learn a box only if a point of its finest grid lies inside it."""
        least_side = finest_grid(model.get('bbox_head') or {}) or SMALLEST_ANCHORED
        limits = values_under(model.get('test_cfg'), 'max_per_img')
        most_boxes = min((limit for limit in limits if limit and limit > 0), default=math.inf)
        return cls(least_side, most_boxes, model.get('tile', math.inf))


@dataclass(frozen=True)
class ScaledBoxes:
    """Each box's label, its width and height as the model sees them, and how many boxes its image has."""

    labels: np.ndarray
    sides: np.ndarray
    crowding: np.ndarray


def box_ceiling(boxes: ScaledBoxes, limits: HeadLimits) -> float:
    """The mean over the classes of the share of boxes that the head can give. With no false box, that is the mAP."""
    chance = (boxes.sides / limits.least_side).clip(max=1).prod(1)
    chance *= boxes.sides.max(1) <= limits.longest_side
    chance *= (limits.most_boxes / boxes.crowding).clip(max=1)
    return float(np.mean([chance[boxes.labels == label].mean() for label in np.unique(boxes.labels)]))


def mask_ceiling(masks: Iterable[tuple[np.ndarray, Size]]) -> float:
    """The mean IoU of the true masks after each was scaled to its size and back."""
    count = IGNORED + 1
    confusion = np.zeros((count, count))
    for mask, size in masks:
        small = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        back = cv2.resize(small, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        confusion += cv2.calcHist([mask, back], [0, 1], None, [count, count], [0, count, 0, count])
    return float(np.nanmean(ious_of(confusion[:IGNORED, :IGNORED])))


def describe(ceiling: float, has_masks: bool) -> str:
    line = f'Ceiling: a perfect model would score {ceiling:.0%} {"mIoU" if has_masks else "mAP"} at this size'
    if ceiling >= GOAL:
        return line
    cause = 'thin regions vanish' if has_masks else 'boxes are too small, or more than max_per_img'
    return f'{line}, since {cause}'


def of_config(cfg: Config, split: str) -> str | None:
    """By some of the split's samples, as its pipeline gives them. None if they hold no labels that we know."""
    with quiet():
        truths = _some_truths(DATASETS.build(cfg[f'{split}_dataloader']['dataset']))
    if all('gt_sem_seg' in truth for truth in truths) and 'decode_head' in cfg.model:
        masks = [(truth.gt_sem_seg.data[0].byte().numpy(), truth.img_shape[1::-1]) for truth in truths]
        return describe(mask_ceiling(masks), has_masks=True)
    truths = [truth for truth in truths if len(truth.get('gt_instances', ()))]
    if not truths:
        return None
    labels = [truth.gt_instances.labels.numpy() for truth in truths]
    sides = np.concatenate(list(map(_scaled_sides, truths)))
    crowding = np.concatenate([np.full(len(own), len(own)) for own in labels])
    limits = HeadLimits.of(without_builders(cfg.model))
    return describe(box_ceiling(ScaledBoxes(np.concatenate(labels), sides, crowding), limits), has_masks=False)


def _some_truths(dataset: Sequence[Mapping[str, BaseDataElement]]) -> list[BaseDataElement]:
    truths = []
    pixels = 0
    for index in np.random.default_rng(0).permutation(len(dataset))[:SOME_IMAGES].tolist():
        truths.append(dataset[index]['data_samples'])
        pixels += math.prod(truths[-1].get('ori_shape', ()))
        if pixels > SOME_PIXELS:
            break
    return truths


def _scaled_sides(truth: BaseDataElement) -> np.ndarray:
    """A test pipeline leaves the labels in the image's own pixels."""
    boxes = truth.gt_instances.bboxes
    corners = getattr(boxes, 'tensor', boxes).numpy()
    return (corners[:, 2:] - corners[:, :2]) * truth.get('scale_factor', 1)
