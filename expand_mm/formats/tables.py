"""Tables as spreadsheets save them. Their columns are found by their titles."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

ENDINGS = ('.csv', '.tsv')
# A spreadsheet may have this many lines above its column titles.
TITLE_ROWS = 3
FILE_TITLES = (
    *('filename', 'file', 'filepath', 'imagefilename', 'imagefile', 'imagename', 'imagepath', 'image', 'imageid'),
    *('imgname', 'imgpath', 'img', 'path', 'frame'),
)
CLASS_TITLES = ('class', 'classname', 'classnames', 'label', 'labelname', 'category', 'categoryname', 'name')


@dataclass(frozen=True)
class Titles:
    """They are compared by their letters and digits alone, in lower case: ``X Min`` is ``xmin``."""

    names: Sequence[str]

    def find(self, wanted: Iterable[str]) -> int | None:
        """The column of the first of ``wanted`` that is there."""
        return next((self.names.index(title) for title in wanted if title in self.names), None)

    def find_all(self, wanted: Sequence[str]) -> list[int]:
        """The columns of all of ``wanted``, or none."""
        return [self.names.index(title) for title in wanted] if set(wanted) <= set(self.names) else []


@dataclass(frozen=True)
class Table:
    titles: Titles
    rows: list[list[str]]  # each at least as long as the titles


def read_table(lines: Sequence[str], is_wanted: Callable[[Titles], object]) -> Table | None:
    """None if none of the first lines has titles that are wanted."""
    for start, line in enumerate(lines[: TITLE_ROWS + 1]):
        delimiter = max(',;\t', key=line.count)
        rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        try:
            titles = Titles([re.sub(r'[\W_]', '', cell.lower()) for cell in next(rows)])
            if is_wanted(titles):
                cells = ([cell.strip() for cell in row] for row in rows)
                return Table(titles, [row + [''] * (len(titles.names) - len(row)) for row in cells if any(row)])
        except csv.Error:  # A cell of a hundred kilobytes, or a NUL: this is no such table.
            return None
    return None
