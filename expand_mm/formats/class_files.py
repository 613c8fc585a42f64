"""The files in which labelling tools list the classes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ..data.paths import read_lines, read_text
from ..images.masks import Value, as_value
from ..support.errors import ExpandError, advice
from . import tables, words
from .folder import Folder
from .unused import Reason

# LabelMe's name for what belongs to no class. Its lists start with it, and do not count it.
VOID = '__ignore__'
_COLOUR_LINE = re.compile(r'(.*?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?')
_NUMBERED_LINE = re.compile(r'(\d+)\s*[:\s]\s*(\S.*)')
_VALUE_TITLES = ('pixelvalue', 'value', 'id', 'index')
# As `--class-list`, it says that no file names the classes.
NO_LIST = 'none'
WITHOUT_LIST = advice('--class-list', NO_LIST)


@dataclass(frozen=True)
class ClassList:
    path: Path = field(compare=False)
    names: tuple[str, ...]
    values: tuple[Value, ...] | None = None  # each class's number or colour, if the file gives those
    copies: tuple[Path, ...] = field(default=(), compare=False)  # other files that say the same


def class_list(folder: Folder, labels: Sequence[Path], chosen: str | None, are_numbered: bool) -> ClassList | None:
    """The ``chosen`` list, or else the one that lies nearest to the labels. Several as near must agree.

    ``are_numbered`` says whether the labels give numbers, and not names.
    """
    for path in folder.files:
        if _may_list_classes(path, folder):
            folder.leave_out(path, Reason.OTHER_CLASS_LIST)  # That holds for those that are not consulted.
    if chosen == NO_LIST:
        return None
    lists = [_chosen_list(folder, chosen)] if chosen else _nearest_lists(folder, labels, are_numbered)
    if not lists:
        return None
    first, *others = lists
    for other in others:
        if other != first:
            options = ' or '.join(advice('--class-list', folder.name(each.path)) for each in (first, other))
            raise ExpandError(f'{first.path} and {other.path} list other classes. Pass {options}')
    if not all(first.names):
        raise _unusable(first.path, 'has a class with no name')
    return replace(first, copies=tuple(other.path for other in others))


def consult(listed: ClassList, folder: Folder) -> None:
    """Record that the list has given the names."""
    for path in (listed.path, *listed.copies):
        if path.is_relative_to(folder.root):
            folder.consulted[path] = ()


def _unusable(path: Path, cause: str) -> ExpandError:
    return ExpandError(f'{path} {cause}. Mend it, or pass {WITHOUT_LIST}, and any names with --classes')


def _may_list_classes(path: Path, folder: Folder) -> bool:
    return bool(words.CLASS_LIST.fullmatch(path.name)) and not folder.has_image_for(path)


def _chosen_list(folder: Folder, text: str) -> ClassList:
    path = folder.root / text if (folder.root / text).is_file() else Path(text).expanduser().resolve()
    if not path.is_file():
        raise ExpandError(f'--class-list {text}: there is no such file in {folder.root}, and none here')
    found = _read(path, folder, doubts_comments=False)
    folder.findings.raise_faults()
    if not found or not found.names:
        raise _unusable(path, 'lists no classes')
    return found


def _nearest_lists(folder: Folder, labels: Sequence[Path], are_numbered: bool) -> list[ClassList]:
    """Farther ones are never opened, so one that is damaged stops nothing."""
    home = os.path.commonpath({path.parent for path in labels})
    by_nearness: dict[int, list[Path]] = {}
    for path in folder.files:
        if is_yaml(path, folder) or _may_list_classes(path, folder):
            nearness = len(os.path.commonpath([home, path.parent]))
            is_on_the_way = Path(home).is_relative_to(path.parent) or path.is_relative_to(home)
            by_nearness.setdefault(2 * nearness + is_on_the_way, []).append(path)
    for nearness in sorted(by_nearness, reverse=True):
        paths = by_nearness[nearness]
        lists = [_read(path, folder, doubts_comments=are_numbered) for path in paths]
        if found := [each for each in lists if each and each.names]:
            return found
    return []


def _read(path: Path, folder: Folder, doubts_comments: bool) -> ClassList | None:
    return _from_yaml(path, folder) if is_yaml(path, folder) else _from_text(path, folder, doubts_comments)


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


def _from_text(path: Path, folder: Folder, doubts_comments: bool) -> ClassList | None:
    lines = read_lines(path, 'a class list', folder.findings)
    if '\0' in ''.join(lines):
        raise ExpandError(f'{path} is not plain text. Save it as UTF-8')
    if path.suffix.lower() in tables.ENDINGS:
        return _from_table(path, lines)
    entries = [line for line in lines if not line.startswith('#') or _COLOUR_LINE.fullmatch(line)]
    coloured = [_COLOUR_LINE.fullmatch(line) for line in entries]
    if any(coloured) or ('map' in path.name.lower() and any(':' in line for line in entries)):
        for line, row in zip(entries, coloured):
            if not row:
                raise _unusable(path, f'has the line {line!r}, which is not name:red,green,blue')
        return _numbered(path, [(as_value(row.group(2, 3, 4)), row[1].strip()) for row in coloured if row])
    numbered = [(int(row[1]), row[2]) for line in entries if (row := _NUMBERED_LINE.fullmatch(line))]
    if numbered and [number for number, _ in numbered] == list(range(len(entries))):  # `10 cents` is a name.
        return _numbered(path, numbered)
    # Each line's place is its class's number, so a comment would shift them all.
    if doubts_comments and (remark := next((line for line in lines if line.startswith('# ')), None)):
        raise ExpandError(
            f'{path} has the line {remark!r}, which may be a comment or a class. Remove a comment, or pass '
            f'{advice("--class-list", folder.name(path))} to take each line as a class'
        )
    return ClassList(path, tuple(line for line in lines if line != VOID))


def _from_table(path: Path, lines: list[str]) -> ClassList | None:
    """A table without a column of names and one of values holds something else."""
    table = tables.read_table(lines, _columns_in)
    columns = table and _columns_in(table.titles)
    if not table or not columns:
        return None
    return _numbered(path, [_table_row(path, row, *columns) for row in table.rows])


def _columns_in(titles: tables.Titles) -> tuple[int, list[int]] | None:
    """That of the names, and that of the values or the three of the colours."""
    name = titles.find(tables.CLASS_TITLES)
    number = titles.find(_VALUE_TITLES)
    value = titles.find_all('rgb') or ([] if number is None else [number])
    if name is None or not value or titles.find(tables.FILE_TITLES) is not None:
        return None
    return name, value


def _table_row(path: Path, row: list[str], name: int, value: list[int]) -> tuple[Value, str]:
    try:
        return as_value([float(row[column]) for column in value]), row[name]
    except (ValueError, IndexError, OverflowError):
        raise _unusable(path, f'has the row {row}, with no value and name') from None


def _numbered(path: Path, rows: Sequence[tuple[Value, str]]) -> ClassList:
    """A list that counts from zero is the same as one with no numbers."""
    name_of = dict(rows)
    if len(set(rows)) > len(name_of):
        raise _unusable(path, 'gives one value to two classes')
    if name_of.keys() == set(range(len(name_of))):
        return ClassList(path, tuple(name_of[number] for number in range(len(name_of))))
    return ClassList(path, tuple(name_of.values()), tuple(name_of))
