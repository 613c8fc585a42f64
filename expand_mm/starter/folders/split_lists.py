"""What files say of the split: lists such as ``train.txt``, tables, JSON files, and YAML files such as YOLO's."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ...data.paths import read_lines
from ...formats import tables, words
from ...formats.class_files import is_yaml, read_yaml
from ...formats.csv_boxes import SPLIT_TITLES
from ...formats.folder import Folder
from ...formats.pairing import shared_ending
from .listed_images import Images

PLAIN_ENDINGS = ('.txt', '.lst', '.list')
ENDINGS = (*PLAIN_ENDINGS, *tables.ENDINGS, '.json', '.yaml', '.yml')
BOTH = 'trainval'
HELD_OUT = ('val', 'test')
# A file with one of these words in its name may give each image's split.
OF_ALL_SPLITS = {'split', 'splits', 'fold', 'folds', 'partition'}
Members = dict[str, set[Path]]
_SPLIT_WORD = re.compile('|'.join(sorted(words.SPLIT_WORDS, key=len, reverse=True)))


@dataclass
class Statement:
    """What one file says."""

    path: Path
    is_whole: bool = False  # whether the file names its splits within, and not by its own name
    members: Members = field(default_factory=dict)  # by split, or under `BOTH`. They may be unlabelled
    missing: list[str] = field(default_factory=list)  # the lines that name no image
    unclear: list[tuple[str, set[Path]]] = field(default_factory=list)  # those that fit several
    lists: dict[Path, str] = field(default_factory=dict)  # those that it refers to, each with its split
    trouble: str = ''  # why it could not be read

    @property
    def is_bare(self) -> bool:
        """Whether its name says only which split it lists, as ``train.txt`` does and ``train_small.txt`` does not."""
        named = words.split_named(self.path.stem)
        return named is not None and not named.rest

    @property
    def family(self) -> tuple[Path, str]:
        """Alike for ``train2.txt`` and ``test2.txt``."""
        return self.path.parent, _SPLIT_WORD.sub('', self.path.name.lower())

    def add(self, side: str, lines: Iterable[str], images: Images) -> None:
        own = self.members.setdefault(side, set())
        for line in filter(str.strip, lines):
            found = images.named(line)
            if len(found) > 1:  # A list in a subfolder speaks of that folder's images.
                nearness = {image: shared_ending(image.parts[::-1], self.path.parts[::-1]) for image in found}
                nearest = max(nearness.values())
                found = {image for image in found if nearness[image] == nearest}
            if len(found) > 1:
                self.unclear.append((line, found))
            elif not found and not line.startswith('#'):
                self.missing.append(line)
            own.update(found)


def statements_in(folder: Folder, images: Images, labels: Collection[Path]) -> list[Statement]:
    """Of every file that looks as if it stated a split. ``labels`` are known not to."""
    found = []
    for path in folder.files:
        if path.suffix.lower() in ENDINGS and path not in labels and not folder.is_named_after_image(path):
            statement = read_statement(path, _side_by_name(path), images)
            if _looks_like_one(statement):
                found.append(statement)
    referred = {path for statement in found for path in statement.lists}
    return [statement for statement in found if statement.path not in referred]


def _looks_like_one(statement: Statement) -> bool:
    """A name such as ``train_log.txt`` is not enough: most of such a file's lines must name images."""
    if statement.trouble or (statement.is_bare and statement.path.suffix.lower() in PLAIN_ENDINGS):
        return True
    named = sum(map(len, statement.members.values()))
    return named > 0 and (statement.is_whole or statement.is_bare or named >= len(statement.missing))


def read_statement(path: Path, side: str | None, images: Images) -> Statement:
    """``side`` is the split of a file that names none within. With None, such a file says nothing."""
    ending = path.suffix.lower()
    if is_yaml(path, images.folder):
        return _from_mapping(path, read_yaml(path, images.folder), images)
    if ending == '.json':
        return _from_json(path, side, images)
    may_be_whole = not OF_ALL_SPLITS.isdisjoint(words.words_in(path.stem))
    is_called_list = bool(side) or may_be_whole
    statement = Statement(path)
    if not is_called_list and ending not in tables.ENDINGS:
        return statement
    try:
        text = path.read_text('utf-8-sig')
    except UnicodeDecodeError:
        text = '\0'
    if '\0' in text:
        return Statement(path, trouble='it is not UTF-8 text' if is_called_list else '')

    lines = [line.strip() for line in text.splitlines() if line.strip()]
    table = tables.read_table(lines, _file_column) if ending in tables.ENDINGS else None
    if table:
        _add_table(statement, table, side, images)
    elif may_be_whole and (rows := _with_sides(lines)):
        _add_table(statement, tables.Table(tables.Titles(['file', 'split']), rows), side, images)
    elif side and (ending not in tables.ENDINGS or statement.is_bare or all(map(_starts_with_file, lines[1:]))):
        statement.add(side, lines, images)
    if may_be_whole and not statement.members and 2 * sum(bool(images.named(line)) for line in lines) > len(lines):
        statement.trouble = 'it does not put the images in train, val or test'
    return statement


def _with_sides(lines: Sequence[str]) -> list[list[str]]:
    """Rows of an image and a split, if each line is like ``a.jpg train``."""
    matches = [re.fullmatch(r'(.+?)[\s,;]+(\w+)', line) for line in lines]
    rows = [list(match.groups()) for match in matches if match and match[2].lower() in words.SPLIT_WORDS]
    return rows if len(rows) == len(lines) else []


def without_repeats(members: Members) -> Members:
    """Tools ask for a val split, so people name their training images twice."""
    kept = {side: own for side, own in members.items() if own}
    for side, other in (('test', 'val'), ('val', 'train'), ('test', 'train')):
        if side in kept and kept[side] == kept.get(other):
            del kept[side]
    return kept


def _side_of(name: str) -> str | None:
    splits = words.splits_meant(name)
    return BOTH if splits[1:] else next(iter(splits), None)


def _side_by_name(path: Path) -> str | None:
    """By its folder, if it is called as ``test/list.txt`` is."""
    return _side_of(path.stem) or (_side_of(path.parent.name) if words.is_kind(path.stem) else None)


def _file_column(titles: tables.Titles) -> list[int]:
    column = titles.find((*tables.FILE_TITLES, 'name', 'id'))
    return [] if column is None else [column]


def _starts_with_file(line: str) -> bool:
    """A log's rows start with numbers, which may be images' names too."""
    return bool(re.match(r'[^,;\t]+\.[A-Za-z]{3,4}\b', line))


def _add_table(statement: Statement, table: tables.Table, side: str | None, images: Images) -> None:
    (file,) = _file_column(table.titles)
    split = table.titles.find(SPLIT_TITLES)
    statement.is_whole = split is not None
    lines = collections.defaultdict(list)
    for row in table.rows:
        lines[side if split is None else _side_of(row[split])].append(row[file])
    for own_side, own in lines.items():
        if own_side:
            statement.add(own_side, dict.fromkeys(own), images)


def _from_json(path: Path, side: str | None, images: Images) -> Statement:
    statement = Statement(path)
    content = path.read_bytes()
    has_splits = re.search(rb'"(train|val|valid|validation|test)"\s*:\s*\[', content.replace(b'\0', b''))
    if side is None and not has_splits:
        return statement
    try:
        data = json.loads(content)
    except ValueError as error:
        return Statement(path, trouble=f'it is no JSON ({error})' if has_splits else '')  # Or else it is a log.
    if isinstance(data, dict) and data.keys() & words.SPLIT_WORDS.keys():
        return _from_mapping(path, data, images)
    entries = data.get('images') if isinstance(data, dict) else data  # COCO's, or a bare list
    if side and isinstance(entries, list):
        names = (entry.get('file_name', '') if isinstance(entry, dict) else entry for entry in entries)
        statement.add(side, map(str, names), images)
    return statement


def _from_mapping(path: Path, content: Mapping[str, object], images: Images) -> Statement:
    """Each split's entries are lists' paths, folders or images."""
    statement = Statement(path, is_whole=True)
    for key, value in content.items():
        side = _side_of(key) if key.lower() in words.SPLIT_WORDS else None
        for entry in (value if isinstance(value, list) else [value]) if side else ():
            assert side is not None
            if isinstance(entry, (str, int)) and str(entry).strip():
                _add_entry(statement, side, str(entry), isinstance(value, list), images)
    statement.members = without_repeats(statement.members)
    return statement


def _add_entry(statement: Statement, side: str, entry: str, is_listed: bool, images: Images) -> None:
    folder = images.folder
    if entry.lower().endswith(PLAIN_ENDINGS):
        if path := _list_called(entry, statement.path, folder):
            statement.lists[path] = side
            statement.add(side, read_lines(path, 'a split list', folder.findings), images)
    elif is_listed and images.named(entry):
        statement.add(side, [entry], images)
    elif found := images.under(entry, statement.path.parent):
        statement.members.setdefault(side, set()).update(found)
    elif is_listed:
        statement.missing.append(entry)


def _list_called(entry: str, source: Path, folder: Folder) -> Path | None:
    parts = PurePosixPath(entry.replace('\\', '/')).parts
    fits = {
        path: (shared_ending(path.parts, parts), path.is_relative_to(source.parent))
        for path in folder.files
        if path.name.lower() == parts[-1].lower()
    }
    return max(fits, key=fits.__getitem__, default=None)
