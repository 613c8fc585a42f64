"""The one record that every label format is read into."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..images.scaling import Size

# Left, top, right and bottom in pixels, counted from 0.
Box = tuple[float, float, float, float]


class Patch(NamedTuple):
    """The part of an image that holds an object, so that an object costs what it covers. It lies inside the image."""

    left: int
    top: int
    pixels: np.ndarray  # booleans

    def paint(self, canvas: np.ndarray, value: int) -> None:
        height, width = self.pixels.shape
        canvas[self.top : self.top + height, self.left : self.left + width][self.pixels] = value


# Gives an object's pixels in an image of the given size: a patch for each of its parts.
Region = Callable[[Size], list[Patch]]


@dataclass(frozen=True)
class Shape:
    """One labelled object."""

    name: str
    box: Box
    region: Region | None = field(default=None, compare=False)  # None where the labels give no outline
    difficult: bool = False  # VOC's flag: finding it is neither right nor wrong
    crowd: bool = False  # COCO's flag: many objects under one label
    turn: float = 0  # CVAT's attribute: the degrees by which the box is turned. mmdet knows nothing of it

    @property
    def counts(self) -> bool:
        """Whether a detector learns this object, and is scored on it."""
        return not (self.difficult or self.crowd)

    def has_area_in(self, size: Size) -> bool:
        left, top, right, bottom = self.box
        inside = left < size[0] and top < size[1] and right > 0 and bottom > 0
        return inside and min(right - left, bottom - top) >= 1


@dataclass
class Sample:
    """An image with its objects, or with its mask."""

    image: Path
    source: Path  # the file that holds the labels
    size: Size = (0, 0)  # as the labels state it, if they do; after validation, as the image loads
    shapes: list[Shape] = field(default_factory=list)
    is_mask: bool = False  # whether the source is a mask
    subset: str = ''  # what a file of many images calls this one's split
