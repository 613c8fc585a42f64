"""The files in which labelling tools list the classes."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..data.paths import read_lines, read_text
from ..images.masks import Value, as_value
from ..support.errors import ExpandError
from .folder import Folder

NAME = re.compile(r'_?(class(es|_names|_dict)|label(s|_names|_?map|_colors))\.(txt|csv)|.*\.names', re.IGNORECASE)
# LabelMe's name for what belongs to no class. Its lists start with it, and do not count it.
VOID = '__ignore__'
_COLOUR_LINE = re.compile(r'(.*?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?')
_NUMBERED_LINE = re.compile(r'(\d+)\s*[:\s]\s*(\S.*)')
_NAME_COLUMNS = ('class', 'name', 'label', 'class name', 'class_name', 'class_names')
# A spreadsheet may have this many lines above its column titles.
_TITLE_ROWS = 3
_VALUE_COLUMNS = ('pixel value', 'value', 'id', 'index')


@dataclass(frozen=True)
class ClassList:
    path: Path = field(compare=False)
    names: tuple[str, ...]
    values: tuple[Value, ...] | None = None  # each class's number or colour, if the file gives those


def class_list(folder: Folder, labels: Sequence[Path]) -> ClassList | None:
    """The list that lies nearest to the labels. Several as near must agree."""
    home = os.path.commonpath([path.parent for path in labels])
    lists: dict[int, list[ClassList]] = {}
    for path in folder.files:
        found = _from_yaml(path, folder) if is_yaml(path, folder) else _from_text(path, folder)
        if found and found.names:
            nearness = len(os.path.commonpath([home, path.parent]))
            is_on_the_way = Path(home).is_relative_to(path.parent) or path.is_relative_to(home)
            lists.setdefault(2 * nearness + is_on_the_way, []).append(found)
    if not lists:
        return None
    first, *others = lists[max(lists)]
    for other in others:
        if other != first:
            raise ExpandError(f'{first.path} and {other.path} list other classes. Make them agree, or remove one')
    if not all(first.names):
        raise ExpandError(f'{first.path} has a class with no name. Name it')
    folder.consulted.update(each.path for each in (first, *others))
    return first


def is_yaml(path: Path, folder: Folder) -> bool:
    """Whether this is a YAML file about the whole data set, and not one image's."""
    return path.suffix.lower() in ('.yaml', '.yml') and not folder.is_named_after_image(path)


def read_yaml(path: Path, folder: Folder) -> dict[str, Any]:
    """Every value stays text, so a class may be called ``no`` or ``007``."""
    text = read_text(path, 'a YAML file', folder.findings)
    if not re.search(r'\b(names|train)["\']?\s*:', text):  # some other program's settings
        return {}
    try:
        content = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        place = f'{path} ({" ".join(str(error).split())})'
        folder.findings.fault(place, 'a YAML file cannot be read', 'Mend it, or remove it')
        return {}
    return content if isinstance(content, dict) else {}


def _from_yaml(path: Path, folder: Folder) -> ClassList | None:
    names = read_yaml(path, folder).get('names')
    if isinstance(names, list):
        return ClassList(path, tuple(str(name).strip() for name in names))
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        return _numbered(path, [(int(key), str(name).strip()) for key, name in names.items()])
    return None


def _from_text(path: Path, folder: Folder) -> ClassList | None:
    if not NAME.fullmatch(path.name) or folder.has_image_for(path):
        return None
    lines = [line for line in read_lines(path, 'a class list', folder.findings) if not line.startswith('#')]
    if '\0' in ''.join(lines):
        raise ExpandError(f'{path} is not plain text. Save it as UTF-8')
    if not lines:
        return None
    if path.suffix.lower() == '.csv':
        return _from_table(path, lines)
    coloured = [_COLOUR_LINE.fullmatch(line) for line in lines]
    if all(coloured):
        return _numbered(path, [(as_value(row.group(2, 3, 4)), row[1].strip()) for row in coloured if row])
    if 'map' in path.name.lower() and any(':' in line for line in lines):
        line = next(line for line, row in zip(lines, coloured) if not row)
        raise ExpandError(f'{path}: the line {line!r} is not name:red,green,blue. Mend it, or give --classes')
    numbered = [(int(row[1]), row[2]) for line in lines if (row := _NUMBERED_LINE.fullmatch(line))]
    if [number for number, _ in numbered] == list(range(len(lines))):  # `10 cents` is a name.
        return _numbered(path, numbered)
    return ClassList(path, tuple(line for line in lines if line != VOID))


def _from_table(path: Path, lines: list[str]) -> ClassList | None:
    """Columns are found by their titles. A table without such titles holds something else."""
    for start, line in enumerate(lines[: _TITLE_ROWS + 1]):
        delimiter = max(',;\t', key=line.count)
        table = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in table]
        titles = [cell.lower() for cell in rows[0]]
        name = next((titles.index(title) for title in _NAME_COLUMNS if title in titles), None)
        value = [titles.index(title) for title in 'rgb' if title in titles]
        value = value if len(value) == 3 else [titles.index(title) for title in _VALUE_COLUMNS if title in titles][:1]
        if name is not None and value:
            filled = [row for row in rows[1:] if any(row)]
            return _numbered(path, [_table_row(path, row, name, value) for row in filled])
    return None


def _table_row(path: Path, row: list[str], name: int, value: list[int]) -> tuple[Value, str]:
    try:
        return as_value([float(row[column]) for column in value]), row[name]
    except (ValueError, IndexError, OverflowError):
        raise ExpandError(f'{path}: the row {row} has no value and name. Mend it, or remove it') from None


def _numbered(path: Path, rows: Sequence[tuple[Value, str]]) -> ClassList:
    """A list that counts from zero is the same as one with no numbers."""
    name_of = dict(rows)
    if len(set(rows)) > len(name_of):
        raise ExpandError(f'{path} gives one value to two classes. Give each its own')
    if name_of.keys() == set(range(len(name_of))):
        return ClassList(path, tuple(name_of[number] for number in range(len(name_of))))
    return ClassList(path, tuple(name_of.values()), tuple(name_of))
