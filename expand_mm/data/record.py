"""The one record that every label format is read into."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..images.scaling import Size

# Left, top, right and bottom in pixels, counted from 0.
Box = tuple[float, float, float, float]
# Gives an object's pixels, as booleans, in an image of the given size.
Region = Callable[[Size], np.ndarray]


@dataclass(frozen=True)
class Shape:
    """One labelled object."""

    name: str
    box: Box
    region: Region | None = field(default=None, compare=False)  # None where the labels give no outline
    difficult: bool = False  # VOC's flag: finding it is neither right nor wrong
    crowd: bool = False  # COCO's flag: many objects under one label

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
