"""The size that a data set's objects need."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

import numpy as np

from ..data.ceiling import GOAL, HeadLimits, ScaledBoxes, box_ceiling, mask_ceiling
from ..data.record import Sample
from ..images.scaling import Scaling, Size, fit_factor
from .starters import Starter

# Until the ceiling holds, the sides grow by this factor a time.
GROWTH = 1.12
# The class with the smallest boxes should measure this many pixels, unless that takes a longer side than this.
SMALLEST_BOX = 20
LONGEST_USUAL_SIDE = 288
# A detector's images are enlarged at most this many times, and to at most this many pixels.
MOST_ENLARGEMENT = 2
MOST_PIXELS = 24e6
# Objects that are too large for tiles are seen in one input, with at most this side.
LONGEST_WHOLE_SIDE = 1024
# What a detector's tile may see around its core. Nearly all boxes, and most of each class, must be at most twice that.
MARGINS = (32, 64, 96)
NEARLY_ALL = 98
MOST_OF_A_CLASS = 90
BOX_DIVISOR = 32
# A segmentor's logits hold a value for each class and each pixel, and it keeps several copies.
MOST_LOGITS = 25e6


class Objects(abc.ABC):
    """The training labels, as far as they bear on the size. A side is that of a square with a size's area."""

    def __init__(self, samples: Sequence[Sample], starter: Starter) -> None:
        self.starter = starter
        self.usual_size = self.usual_of([sample.size for sample in samples])
        self.largest_size = max((sample.size for sample in samples), key=math.prod)
        self.own_side = math.sqrt(math.prod(self.usual_size))
        self.largest_side = math.sqrt(math.prod(self.largest_size))

    def usual_of(self, sizes: Sequence[Size]) -> Size:
        width, height = np.median(sizes, axis=0)
        return int(width), int(height)

    @abc.abstractmethod
    def size_at(self, side: float) -> Size:
        """In the usual shape of the images."""

    @abc.abstractmethod
    def ceiling(self, size: Size) -> float: ...

    @abc.abstractmethod
    def first_side(self) -> float: ...

    @abc.abstractmethod
    def longest_side(self) -> float: ...

    def needed_size(self) -> Size:
        """The least at which the ceiling holds. If none does, the least of those with the best."""
        side = min(self.first_side(), self.longest_side())
        ceilings: dict[Size, float] = {}
        while True:
            size = self.size_at(side)
            ceilings[size] = self.ceiling(size)
            if ceilings[size] >= GOAL or side >= self.longest_side():
                return max(ceilings, key=ceilings.__getitem__)
            side = min(side * GROWTH, self.longest_side())

    def is_large(self, size: Size) -> bool:
        return math.prod(size) > self.starter.tile**2


class Boxes(Objects):
    def __init__(self, samples: Sequence[Sample], classes: Sequence[str], starter: Starter, least_side: float) -> None:
        super().__init__(samples, starter)
        self.least_side = least_side
        label_of = {name: label for label, name in enumerate(classes)}
        shapes = [(shape, sample) for sample in samples for shape in sample.shapes]
        shapes = [(shape, sample) for shape, sample in shapes if not (shape.difficult or shape.crowd)] or shapes
        self.labels = np.array([label_of[shape.name] for shape, _ in shapes])
        self.image_sizes = np.array([sample.size for _, sample in shapes])
        corners = np.array([shape.box for shape, _ in shapes])
        self.own_sides = np.minimum(corners[:, 2:] - corners[:, :2], self.image_sizes)

    def sides_at(self, size: Size) -> np.ndarray:
        """Each box's width and height, once its image fits in ``size``."""
        return self.own_sides * fit_factor(size, self.image_sizes)[:, None]

    def smallest_class(self, size: Size) -> float:
        """The least, over the classes, of the median side of their boxes."""
        sides = np.sqrt(self.sides_at(size).prod(1))
        return float(min(np.median(sides[self.labels == label]) for label in np.unique(self.labels)))

    def long_objects(self, size: Size) -> float:
        """The length that a tile must hold. A class of few, large objects counts as much as any other."""
        lengths = self.sides_at(size).max(1)
        by_class = [np.percentile(lengths[self.labels == label], MOST_OF_A_CLASS) for label in np.unique(self.labels)]
        return float(max(np.percentile(lengths, NEARLY_ALL), *by_class))

    def margin(self, size: Size) -> int | None:
        """That of the tiles which this size takes. None if it takes none, or if the objects would not fit in them."""
        if not self.is_large(size):
            return None
        longest = self.long_objects(size)
        return next((margin for margin in MARGINS if longest <= 2 * margin), None)

    def size_at(self, side: float) -> Size:
        steps = (max(2, round(own * side / self.own_side / BOX_DIVISOR)) for own in self.usual_size)
        width, height = (BOX_DIVISOR * count for count in steps)
        return width, height

    def ceiling(self, size: Size) -> float:
        """The limit on detections follows the data, so it takes nothing away."""
        limits = HeadLimits(self.least_side, longest_side=self.starter.tile if self.margin(size) else math.inf)
        return box_ceiling(ScaledBoxes(self.labels, self.sides_at(size), np.ones(len(self.labels))), limits)

    def first_side(self) -> float:
        wanted = self.own_side * min(SMALLEST_BOX / self.smallest_class(self.usual_size), 1)
        return float(np.clip(wanted, self.starter.least_side, LONGEST_USUAL_SIDE))

    def longest_side(self) -> float:
        longest = min(max(MOST_ENLARGEMENT * self.own_side, self.largest_side), math.sqrt(MOST_PIXELS))
        in_tiles = self.own_side * 2 * MARGINS[-1] / self.long_objects(self.usual_size) / GROWTH
        return min(longest, max(in_tiles, LONGEST_WHOLE_SIDE))


class Masks(Objects):
    def __init__(self, samples: Sequence[Sample], masks: Sequence[np.ndarray], classes: int, starter: Starter) -> None:
        """``masks`` are the labels of some of the samples."""
        super().__init__(samples, starter)
        self.masks = masks
        self.classes = classes

    def needed_size(self) -> Size:
        """Scaling by a little would only blur the images."""
        size = super().needed_size()
        side = math.sqrt(math.prod(size))
        for own_side in (self.own_side, self.largest_side):
            if side <= own_side <= min(GROWTH * side, self.longest_side()):
                return self.size_at(own_side)
        return size

    def usual_of(self, sizes: Sequence[Size]) -> Size:
        """The size turns with each image, so portrait and landscape photos of one camera are alike."""
        short, long = super().usual_of([(min(size), max(size)) for size in sizes])
        is_portrait = 2 * sum(width < height for width, height in sizes) > len(sizes)
        return (short, long) if is_portrait else (long, short)

    def size_at(self, side: float) -> Size:
        width, height = (max(1, round(own * side / self.own_side)) for own in self.usual_size)
        return width, height

    def ceiling(self, size: Size) -> float:
        scaling = Scaling(size, 'fit_turned')
        return mask_ceiling((mask, scaling.of((mask.shape[1], mask.shape[0]))) for mask in self.masks)

    def first_side(self) -> float:
        return min(self.starter.least_side, self.own_side)

    def longest_side(self) -> float:
        return min(self.largest_side, math.sqrt(MOST_LOGITS / self.classes))
