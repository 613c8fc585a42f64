"""The image size, crops and schedule that fit a data set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..data.mask_files import IGNORED
from ..data.record import Sample, Size

# The class with the smallest boxes should measure this many pixels: well over the finest stride of 8.
SMALLEST_BOX = 14
# The sides of a square with the detector's input area, while it trains on whole images.
SHORTEST_SIDE = 128
LONGEST_SIDE = 288
# If that class would measure less than this there, images are scaled so that it does, and train as crops.
TINY_BOX = 8
BOX_CROP = 192
MASK_AREA = 160 * 120
MASK_CROP = 96
# Masks are scaled up from that area, by this factor a time, until a perfect model could score this mean IoU.
GROWTH = 1.25
LEAST_CEILING = 0.87
# A detector may report this many times as many boxes as the fullest image has.
ROOM_FOR_BOXES = 2
# A run shows this many images, unless that is more pixels than a CPU takes in about five minutes.
IMAGES_SHOWN = 12_000
PIXELS_SHOWN = 6e8
FEWEST_EPOCHS = 20
DIVISORS = {'boxes': 32, 'masks': 8}


@dataclass(frozen=True)
class Boxes:
    """The training boxes: each one's label, and its width and height as shares of its image's."""

    labels: np.ndarray
    sides: np.ndarray

    @classmethod
    def of(cls, samples: Sequence[Sample], classes: Sequence[str]) -> Boxes:
        label_of = {name: label for label, name in enumerate(classes)}
        labels, sides = [], []
        for sample in samples:
            width, height = sample.size
            for shape in sample.shapes:
                left, top, right, bottom = shape.box
                labels.append(label_of[shape.name])
                sides.append(((right - left) / width, (bottom - top) / height))
        return cls(np.array(labels), np.array(sides).clip(max=1))

    def smallest_class(self) -> float:
        """The least, over the classes, of the median side of a square with a box's area."""
        squares = np.sqrt(self.sides.prod(1))
        return float(min(np.median(squares[self.labels == label]) for label in np.unique(self.labels)))


@dataclass(frozen=True)
class Recipe:
    size: Size  # that images are scaled to
    crop: Size | None  # that training takes from them
    epochs: int
    boxes: Boxes | None = None
    ceiling: float | None = None  # the mean IoU that the size leaves a perfect segmentor


def for_boxes(samples: Sequence[Sample], classes: Sequence[str], size: Size | None, epochs: int | None) -> Recipe:
    """``size`` and ``epochs`` are the user's, if given."""
    boxes = Boxes.of(samples, classes)
    size = size or box_size(_usual_size(samples), boxes.smallest_class())
    crop = None
    is_large = math.prod(size) > (LONGEST_SIDE + DIVISORS['boxes']) ** 2
    if is_large and np.percentile(boxes.sides * size, 99, axis=0).max() < BOX_CROP / 2:  # A crop must hold the objects.
        crop = min(BOX_CROP, size[0]), min(BOX_CROP, size[1])
    return Recipe(size, crop, epochs or usual_epochs(len(samples), crop or size), boxes=boxes)


def for_masks(samples: Sequence[Sample], masks: Sequence[np.ndarray], size: Size | None, epochs: int | None) -> Recipe:
    """``masks`` are the labels of some training samples."""
    size = size or mask_size(_usual_size(samples), masks)
    crop = min(MASK_CROP, size[0]), min(MASK_CROP, size[1])
    return Recipe(size, crop, epochs or usual_epochs(len(samples), crop), ceiling=ceiling(masks, size))


def box_size(own: Size, smallest: float) -> Size:
    """For images of their ``own`` size, whose ``smallest`` class measures this share of their side."""
    own_side = math.sqrt(math.prod(own))
    side = float(np.clip(min(SMALLEST_BOX / smallest, own_side), SHORTEST_SIDE, LONGEST_SIDE))
    side = max(side, min(TINY_BOX / smallest, own_side))
    return _shaped_as(own, side**2, DIVISORS['boxes'])


def mask_size(own: Size, masks: Sequence[np.ndarray]) -> Size:
    area = float(MASK_AREA)
    while area < math.prod(own) and ceiling(masks, _shaped_as(own, area, DIVISORS['masks'])) < LEAST_CEILING:
        area *= GROWTH**2
    return _shaped_as(own, min(area, math.prod(own)), DIVISORS['masks'])


def ceiling(masks: Sequence[np.ndarray], size: Size) -> float:
    """The mean IoU of the true masks after they were scaled to ``size`` and back."""
    count = IGNORED + 1
    confusion = np.zeros((count, count))
    for mask in masks:
        small = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        back = cv2.resize(small, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        confusion += cv2.calcHist([mask, back], [0, 1], None, [count, count], [0, count, 0, count])
    confusion = confusion[:IGNORED, :IGNORED]
    shared = confusion.diagonal()
    united = confusion.sum(0) + confusion.sum(1) - shared
    return float(np.mean(shared[united > 0] / united[united > 0]))


def anchors(boxes: Boxes, size: Size, levels: int, each: int = 3) -> list[list[Size]]:
    """k-means over the logarithms of the boxes' sides, the largest first. All classes weigh alike."""
    sides = np.log(boxes.sides * size)
    weights = 1 / np.bincount(boxes.labels)[boxes.labels]
    order = np.argsort(sides.sum(1), kind='stable')
    starts = (np.arange(levels * each) + 0.5) / (levels * each) * weights.sum()
    centres = sides[order[np.searchsorted(weights[order].cumsum(), starts)]]
    for _ in range(30):
        nearest = np.square(sides[:, None] - centres).sum(2).argmin(1)
        for index in np.unique(nearest):
            centres[index] = np.average(sides[nearest == index], axis=0, weights=weights[nearest == index])
    found = sorted(((max(2, round(w)), max(2, round(h))) for w, h in np.exp(centres).tolist()), key=math.prod)
    return [found[start : start + each] for start in range(0, len(found), each)][::-1]


def usual_epochs(images: int, size: Size) -> int:
    """A multiple of four, for four validations."""
    return max(FEWEST_EPOCHS, 4 * round(min(IMAGES_SHOWN, PIXELS_SHOWN / math.prod(size)) / images / 4))


def _usual_size(samples: Sequence[Sample]) -> Size:
    width, height = np.median([sample.size for sample in samples], axis=0)
    return int(width), int(height)


def _shaped_as(own: Size, area: float, divisor: int) -> Size:
    """About this area, in the shape of the images, with sides that the model's strides divide."""
    scale = math.sqrt(area / math.prod(own))
    width, height = (max(2, round(side * scale / divisor)) * divisor for side in own)
    return width, height
