"""A CSV file for many images, with a row for each box and a title on each column."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.findings import At
from ..data.image_facts import inspect_images
from ..data.paths import read_text
from ..data.record import Sample, Shape, Size
from .entries import Entry, samples_of
from .folder import Folder
from .pairing import Label
from .tables import CLASS_TITLES, FILE_TITLES, Titles, read_table

CORNERS = (('xmin', 'ymin', 'xmax', 'ymax'), ('x1', 'y1', 'x2', 'y2'), ('left', 'top', 'right', 'bottom'))
# A bare `x` and `y` may be the corner or the centre, so they are not among these.
CORNER_AND_SIZE = (
    ('bboxx', 'bboxy', 'bboxwidth', 'bboxheight'),
    ('left', 'top', 'width', 'height'),
    ('xmin', 'ymin', 'width', 'height'),
    ('xmin', 'ymin', 'w', 'h'),
)
SPLIT_TITLES = ('split', 'subset', 'set')
SCORE_TITLES = ('score', 'confidence', 'conf')
ONLY_CLASS = 'object'


@dataclass(frozen=True)
class Columns:
    file: int
    box: list[int]
    has_corners: bool  # or else the box's own width and height
    image_size: list[int]  # empty if there are none
    name: int | None
    split: int | None
    score: int | None


def columns_in(titles: Titles) -> Columns | None:
    file = titles.find(FILE_TITLES)
    corners = next(filter(None, map(titles.find_all, CORNERS)), [])
    box = corners or next(filter(None, map(titles.find_all, CORNER_AND_SIZE)), [])
    if file is None or not box:
        return None
    image_size = titles.find_all(('imagewidth', 'imageheight'))
    if corners and not image_size:
        image_size = titles.find_all(('width', 'height'))
    name = titles.find((*CLASS_TITLES, 'labels', 'classid', 'categoryid'))
    return Columns(file, box, bool(corners), image_size, name, titles.find(SPLIT_TITLES), titles.find(SCORE_TITLES))


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    for path in files:
        text = read_text(path, 'a CSV file', folder.findings).strip()
        if '\0' in text:
            folder.findings.fault(path, 'a CSV file is not plain text', 'Save it as UTF-8')
            continue
        table = read_table(text.splitlines(keepends=True), columns_in)
        columns = table and columns_in(table.titles)
        if not table or not columns:
            continue
        if columns.name is None:
            folder.findings.note(path, f'no column is titled class, label or category, so all boxes are {ONLY_CLASS!r}')
        samples = list(samples_of(_entries(path, table.rows, columns, folder), folder))
        yield from _in_pixels(samples, folder)


def _entries(path: Path, rows: list[list[str]], columns: Columns, folder: Folder) -> list[Entry]:
    entries: dict[Label, Entry] = {}
    for row in rows:
        subset = row[columns.split] if columns.split is not None else ''
        label = Label(path, row[columns.file], subset or path.stem)
        try:
            if not row[columns.file]:
                raise ValueError('names no image')
            shapes = _shapes(row, columns)
            entries.setdefault(label, Entry(label, _image_size(row, columns, shapes), [])).shapes.extend(shapes)
        except ValueError as error:
            folder.findings.fault(At(path, ','.join(row)[:80]), f'a CSV row {error}', 'Mend it, or remove it')
    return list(entries.values())


def _shapes(row: list[str], columns: Columns) -> list[Shape]:
    """A row with no box stands for an image that shows nothing."""
    if not any(row[column] for column in columns.box):
        return []
    left, top, right, bottom = (_number(row[column]) for column in columns.box)
    if not columns.has_corners:
        right += left
        bottom += top
    name = ONLY_CLASS if columns.name is None else row[columns.name]
    if not name:
        raise ValueError('has a box with no class')
    if columns.score is not None and row[columns.score] and _number(row[columns.score]) != 1:
        raise ValueError('has a score, as a prediction has')
    return [Shape(name, (left, top, right, bottom))]


def _image_size(row: list[str], columns: Columns, shapes: list[Shape]) -> Size:
    """Zero if it is not stated. Some tools give the box's own size under the same titles."""
    if not columns.image_size or not all(row[column] for column in columns.image_size):
        return 0, 0
    width, height = (_number(row[column]) for column in columns.image_size)
    for left, top, right, bottom in (shape.box for shape in shapes):
        if abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1:
            return 0, 0
    return int(width), int(height)


def _number(cell: str) -> float:
    """The delimiter has been found, so a comma in a cell is a decimal one."""
    try:
        number = float(cell.replace(',', '.'))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError('lacks a number')
    return number


def _in_pixels(samples: list[Sample], folder: Folder) -> Iterator[Sample]:
    """If no number is above 1, they are shares of the image's sides, as in Open Images."""
    if any(max(shape.box) > 1 for sample in samples for shape in sample.shapes):
        yield from samples
        return
    facts = inspect_images([sample.image for sample in samples], folder.findings)
    for sample in samples:
        if sample.image in facts:
            width, height = facts[sample.image].size
            boxes = [(shape.name, *shape.box) for shape in sample.shapes]
            sample.shapes = [Shape(name, (a * width, b * height, c * width, d * height)) for name, a, b, c, d in boxes]
            yield sample
