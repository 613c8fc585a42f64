"""The files that ``--images`` and ``--labels`` name: by a file, a folder or a glob pattern."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..support.errors import ExpandError

# `**/` is any depth of folders. A last `*` or `.*` leaves the file's ending out of the name that it gives.
_TOKEN = re.compile(r'\*\*/|\*\*$|\*\.\*$|\*$|\*+|\?+|\[!?[^]/]+\]|.', re.DOTALL)
_ENDING = r'\.[^/.]*'
Name = tuple[str, ...]


@dataclass
class Choice:
    files: set[Path] = field(default_factory=set)
    names: dict[Path, Name] = field(default_factory=dict)  # what the wildcards matched, for the files of a pattern
    has_folder: bool = False  # whether a whole folder was named, which may hold anything

    def varying_names(self) -> dict[Path, Name]:
        """Without what a wildcard has matched alike in all files, such as the one folder behind ``**/``."""
        names = {path: name for path, name in self.names.items() if path in self.files}
        if len(set(map(len, names.values()))) != 1:
            return names
        varies = [len(set(texts)) > 1 for texts in zip(*names.values())]
        return {path: tuple(itertools.compress(name, varies)) for path, name in names.items()}


def choose(flag: str, texts: Sequence[str], root: Path, files: Sequence[Path]) -> Choice:
    """A text may start in the folder, or where the user stands."""
    choice = Choice()
    for text in texts:
        if not any(_add(choice, start, rest, files) for start, rest in _readings(text, root)):
            raise ExpandError(
                f'{flag} {text}: {root} has no such file. A pattern starts in that folder, and **/ stands for any '
                'depth of subfolders'
            )
    return choice


def _readings(text: str, root: Path) -> Iterator[tuple[Path, str]]:
    """The folder that the text starts in, and the rest. The former is no pattern, whatever signs its name has."""
    yield root, text
    whole = Path(os.path.abspath(os.path.expanduser(text)))
    for start in (whole, *whole.parents):
        if start.resolve() == root:
            yield root, whole.relative_to(start).as_posix()


def _add(choice: Choice, root: Path, text: str, files: Sequence[Path]) -> bool:
    place = Path(os.path.normpath(root / text))
    if place.is_relative_to(root) and (
        found := [path for path in files if path.parts[: len(place.parts)] == place.parts]
    ):
        choice.files.update(found)
        choice.has_folder |= found != [place]
        return True
    pattern = _translated(Path(text).as_posix())
    is_found = False
    for path in files:
        parts = path.parts[len(root.parts) :]
        if match := pattern.fullmatch('/'.join(parts)):
            choice.names[path] = match.groups()
        elif any(pattern.fullmatch('/'.join(parts[:depth])) for depth in range(1, len(parts))):
            choice.has_folder = True
        else:
            continue
        choice.files.add(path)
        is_found = True
    return is_found


def _translated(pattern: str) -> re.Pattern[str]:
    """Python's own translation keeps nothing of what the wildcards match."""
    parts = []
    for match in _TOKEN.finditer(pattern):
        token = match[0]
        is_last = match.end() == len(pattern)
        if token == '**/':
            parts.append('((?:[^/]+/)*)')
        elif is_last and token in ('**', '*.*', '*'):
            letter = '.' if token == '**' else '[^/]'
            parts.append(f'({letter}*?)(?:{_ENDING})?')
        elif token.startswith('*'):
            parts.append('([^/]*)')
        elif token.startswith('?'):
            parts.append(f'([^/]{{{len(token)}}})')
        elif len(token) > 1:
            letters = re.escape(token[1:-1].removeprefix('!')).replace(r'\-', '-')
            parts.append(f'[{"^/" if token[1] == "!" else ""}{letters}]')
        else:
            parts.append(re.escape(token))
    try:
        return re.compile(''.join(parts), re.DOTALL)
    except re.error as error:
        raise ExpandError(f'{pattern} is no glob pattern: {error.msg}') from None
