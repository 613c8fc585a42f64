"""The image size, anchors and schedule that fit a data set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.record import Sample, Size

# The class with the smallest boxes should measure this many pixels: well over the finest stride of 8.
SMALLEST_BOX = 14
SIDES, DIVISOR = (128, 288), 32  # of a square with the detector's input area
MASK_AREA, CROP = 160 * 120, 96
# A run shows this many images, unless that is more pixels than a CPU takes in about five minutes.
IMAGES_SHOWN, PIXELS_SHOWN, FEWEST_EPOCHS = 12_000, 6e8, 20


@dataclass(frozen=True)
class Sizes:
    """How large the training images are, and their boxes."""

    images: list[Size]
    boxes: list[tuple[int, float, float]]  # label, and sides as shares of the image's

    @classmethod
    def of(cls, samples: Sequence[Sample], box_classes: Sequence[str]) -> Sizes:
        label_of = {name: label for label, name in enumerate(box_classes)}
        boxes = []
        for sample in samples:
            width, height = sample.size
            for shape in sample.shapes:
                left, top, right, bottom = shape.box
                if shape.name in label_of:
                    boxes.append((label_of[shape.name], (right - left) / width, (bottom - top) / height))
        return cls([sample.size for sample in samples], boxes)


def image_size(sizes: Sizes) -> Size:
    width, height = np.median(sizes.images, axis=0)
    area, divisor = min(MASK_AREA, width * height), 8
    if sizes.boxes:
        boxes = np.array(sizes.boxes)
        smallest = min(np.median(np.sqrt(boxes[boxes[:, 0] == label, 1:].prod(1))) for label in set(boxes[:, 0]))
        area, divisor = np.clip(min(SMALLEST_BOX / smallest, math.sqrt(width * height)), *SIDES) ** 2, DIVISOR
    wide, high = (
        max(2, round(math.sqrt(area * ratio) / divisor)) * divisor for ratio in (width / height, height / width)
    )
    return wide, high


def anchors(sizes: Sizes, size: Size, levels: int, each: int = 3) -> list[list[Size]]:
    """k-means over the logarithms of the boxes' sides, the largest first. All classes weigh alike."""
    boxes = np.array(sizes.boxes)
    sides = np.log(boxes[:, 1:].clip(max=1) * size)
    weights = 1 / np.bincount(boxes[:, 0].astype(int))[boxes[:, 0].astype(int)]
    order = np.argsort(sides.sum(1), kind='stable')
    starts = (np.arange(levels * each) + 0.5) / (levels * each) * weights.sum()
    centres = sides[order[np.searchsorted(weights[order].cumsum(), starts)]]
    for _ in range(30):
        nearest = np.square(sides[:, None] - centres).sum(2).argmin(1)
        for index in np.unique(nearest):
            centres[index] = np.average(sides[nearest == index], axis=0, weights=weights[nearest == index])
    found = sorted(((max(2, round(w)), max(2, round(h))) for w, h in np.exp(centres).tolist()), key=math.prod)
    return [found[start : start + each] for start in range(0, len(found), each)][::-1]


def epochs(images: int, size: Sequence[int]) -> int:
    """A multiple of four, for four validations."""
    return max(FEWEST_EPOCHS, 4 * round(min(IMAGES_SHOWN, PIXELS_SHOWN / math.prod(size)) / images / 4))
