"""The pixels that an outline covers. They are worked out only when a mask is wanted."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .record import Box, Patch, Region, Shape, Size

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


def degrees_in(attribute: object) -> float:
    """CVAT's ``rotation``. One that is no number is an attribute of the user's own."""
    try:
        degrees = float(str(attribute))
    except ValueError:
        return 0
    return degrees if math.isfinite(degrees) else 0


def as_turned(shape: Shape) -> Shape:
    """With the box around its turned corners. An outline is already where it belongs."""
    if not shape.turn or shape.region:
        return shape
    return dataclasses.replace(shape, box=outlined(shape.name, rectangle(shape.box, shape.turn)).box, turn=0)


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


def _unite(parts: Sequence[Region], size: Size) -> list[Patch]:
    return [patch for part in parts for patch in part(size)]


def _fill(outlines: Sequence[Iterable[float]], size: Size) -> list[Patch]:
    from pycocotools import mask

    # pycocotools walks along each edge, so a wild coordinate would take all memory.
    reach = 10 * max(size)
    patches = []
    for outline in outlines:
        numbers = np.array(outline, float).ravel().clip(-reach, reach)
        if len(numbers) < 6:
            continue
        if len(numbers) % 2 or not np.isfinite(numbers).all():
            raise ValueError('a polygon has points that are not pairs of numbers')
        corners = numbers.reshape(-1, 2)
        start = np.floor(corners.min(0)).clip(0, size).astype(int)
        width, height = np.ceil(corners.max(0) + 1).clip(0, size).astype(int) - start
        if width and height:
            (encoded,) = mask.frPyObjects([(corners - start).ravel().tolist()], height, width)
            left, top = start.tolist()
            patches.append(Patch(left, top, mask.decode(encoded).astype(bool)))
    return patches


def _decode(encoded: Mapping[str, Any], size: Size) -> list[Patch]:
    """The runs go down the columns. pycocotools would decode the whole image for each object."""
    width, height = size
    if list(encoded['size']) != [height, width]:
        raise ValueError('a run-length mask has another size than its image')
    runs = encoded['counts'] if isinstance(encoded['counts'], list) else _expanded(encoded['counts'])
    _require_size(runs, height, width)
    ends = np.cumsum(runs)[1::2]
    lengths = np.array(runs[1::2], int)
    starts = (ends - lengths)[lengths > 0]
    lengths = lengths[lengths > 0]
    if not len(starts):
        return []
    columns, rows = np.divmod(starts, height)
    top = int(rows.min())
    bottom = int((rows + lengths).max())
    if bottom > height:  # A run goes on in the next column.
        top, bottom = 0, height
    left = int(columns[0])
    right = int(starts[-1] + lengths[-1] - 1) // height + 1
    places = (columns - left) * (bottom - top) + rows - top
    edges = np.column_stack([places, places + lengths]).ravel()
    own_runs = np.diff(edges, prepend=0, append=(right - left) * (bottom - top))
    return [Patch(left, top, from_runs(own_runs.tolist(), right - left, bottom - top).T)]


def _expanded(text: str) -> list[int]:
    """COCO's compressed runs: signed numbers in digits of five bits, lowest first, each with a bit for "more".

    From the fourth on, a number is the difference from the run before the last.
    """
    runs: list[int] = []
    number = shift = 0
    for letter in text:
        digit = ord(letter) - ord('0')
        number |= (digit & 0b11111) << shift
        shift += 5
        if not digit & 0b100000:
            if digit & 0b10000:
                number -= 1 << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs


def from_runs(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Runs of background and object in turn, row by row."""
    _require_size(runs, rows, columns)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def _require_size(runs: Sequence[int], rows: int, columns: int) -> None:
    if sum(runs) != rows * columns or min(runs, default=0) < 0:
        raise ValueError('the runs of a mask do not add up to its size')


def _paste(left: int, top: int, pixels: np.ndarray, size: Size) -> list[Patch]:
    width, height = size
    visible = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    return [Patch(max(left, 0), max(top, 0), visible)]
