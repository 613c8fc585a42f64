"""The pixels that an outline covers. They are worked out only when a mask is wanted."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .record import Box, Region, Shape, Size

Point = tuple[float, float]
ELLIPSE_CORNERS = 64
NO_AREA = 'points and lines have no area, and are left out'


def outlined(name: str, outline: Sequence[Point]) -> Shape:
    """An object given as a polygon."""
    corners = np.array(outline, float)
    if corners.shape[1:] != (2,) or not np.isfinite(corners).all():
        raise ValueError(f'{name!r} has points that are not pairs of numbers')
    (left, top) = corners.min(0).tolist()
    (right, bottom) = corners.max(0).tolist()
    return Shape(name, (left, top, right, bottom), polygons([corners.ravel()]))


def joined(parts: Sequence[Shape]) -> Shape:
    """One object of several parts, as when something stands in front of it."""
    lefts, tops, rights, bottoms = zip(*(part.box for part in parts))
    box = min(lefts), min(tops), max(rights), max(bottoms)
    return Shape(parts[0].name, box, functools.partial(_unite, [part.region for part in parts if part.region]))


def painted(name: str, left: int, top: int, pixels: np.ndarray) -> Shape:
    """An object given as a piece of a mask, whose corner lies at this place in the image."""
    rows, columns = np.nonzero(pixels)
    if not len(rows):
        return Shape(name, (left, top, left, top))
    box = left + int(columns.min()), top + int(rows.min()), left + int(columns.max()) + 1, top + int(rows.max()) + 1
    return Shape(name, box, functools.partial(_paste, left, top, pixels.astype(bool)))


def rectangle(box: Box, degrees: float = 0) -> list[Point]:
    left, top, right, bottom = box
    return _turned([(left, top), (right, top), (right, bottom), (left, bottom)], degrees)


def ellipse(centre: Point, radii: Point, degrees: float = 0) -> list[Point]:
    angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)
    return _turned(zip(centre[0] + radii[0] * np.cos(angles), centre[1] + radii[1] * np.sin(angles)), degrees)


def polygons(outlines: Sequence[Iterable[float]]) -> Region:
    """Each outline is x, y, x, y and so on, as in COCO."""
    return functools.partial(_fill, outlines)


def run_lengths(encoded: Mapping[str, Any]) -> Region:
    """COCO's run-length encoding (RLE), compressed or not."""
    return functools.partial(_decode, encoded)


def _turned(points: Iterable[Point], degrees: float) -> list[Point]:
    """Clockwise on the screen, around the points' centre."""
    places = np.array([complex(x, y) for x, y in points])
    if degrees:
        places = places.mean() + (places - places.mean()) * np.exp(1j * math.radians(degrees))
    return [(place.real, place.imag) for place in places.tolist()]


def _unite(parts: Sequence[Region], size: Size) -> np.ndarray:
    whole = np.zeros(size[::-1], bool)
    for part in parts:
        whole |= part(size)
    return whole


def _fill(outlines: Sequence[Iterable[float]], size: Size) -> np.ndarray:
    from pycocotools import mask

    width, height = size
    # pycocotools walks along each edge, so a wild coordinate would take all memory.
    reach = 10 * max(size)
    flat = [np.array(outline, float).ravel().clip(-reach, reach) for outline in outlines]
    closed = [outline.tolist() for outline in flat if len(outline) >= 6]
    if not closed:
        return np.zeros((height, width), bool)
    if not all(np.isfinite(outline).all() and len(outline) % 2 == 0 for outline in closed):
        raise ValueError('a polygon has points that are not pairs of numbers')
    return mask.decode(mask.merge(mask.frPyObjects(closed, height, width))).astype(bool)


def _decode(encoded: Mapping[str, Any], size: Size) -> np.ndarray:
    from pycocotools import mask

    width, height = size
    if list(encoded['size']) != [height, width]:
        raise ValueError('a run-length mask has another size than its image')
    if isinstance(encoded['counts'], list):
        return from_runs(encoded['counts'], width, height).T
    return mask.decode(dict(encoded)).astype(bool)


def from_runs(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Runs of background and object in turn, row by row."""
    if sum(runs) != rows * columns:
        raise ValueError('the runs of a mask do not add up to its size')
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def _paste(left: int, top: int, pixels: np.ndarray, size: Size) -> np.ndarray:
    whole = np.zeros(size[::-1], bool)
    visible = pixels[max(-top, 0) :, max(-left, 0) :]
    target = whole[max(top, 0) :, max(left, 0) :][: visible.shape[0], : visible.shape[1]]
    target[:] = visible[: target.shape[0], : target.shape[1]]
    return whole
