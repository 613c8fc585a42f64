"""What is wrong with a data set, gathered by kind so that one message can name it all."""

from __future__ import annotations

import collections
import os
from pathlib import Path
from typing import NamedTuple

from ..support.errors import ExpandError

NAMED = 5
# Places are named only until they fill this many characters.
NOTE_WIDTH = 60
FAULT_WIDTH = 400
# More unusable boxes than both of these point to a misread format, and not to a few slips.
FEW_BOXES = 5
FEW_BOXES_SHARE = 0.05


class At(NamedTuple):
    """A place in a file."""

    file: Path
    detail: str = ''
    image: Path | None = None  # the one image that it concerns, where the file may speak of many

    def __str__(self) -> str:
        return f'{self.file} ({self.detail})' if self.detail else str(self.file)


class Faults(ExpandError):
    """``culprits`` has each file to blame, with its fault. It is empty if some fault lies in no one file."""

    def __init__(self, message: str, culprits: dict[Path, str] | None = None) -> None:
        super().__init__(message)
        self.culprits = culprits or {}


class Findings:
    """Faults would make a result wrong, and notes would not. Notes name files from ``root`` on."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root
        self.faults: dict[tuple[str, str], list[object]] = collections.defaultdict(list)
        self.notes: dict[str, list[str]] = collections.defaultdict(list)

    def fault(self, place: object, cause: str, remedy: str) -> None:
        self.faults[cause, remedy].append(place)

    def note(self, place: object, what: str) -> None:
        self.notes[what].append(str(place).removeprefix(f'{self.root}{os.sep}' if self.root else ''))

    def remark(self, what: str) -> None:
        """A note on the data as a whole."""
        self.notes.setdefault(what, [])

    def unusable_boxes(self, places: list[At], total: int) -> None:
        for place in places:
            if len(places) == total or len(places) > max(FEW_BOXES, FEW_BOXES_SHARE * total):
                self.fault(
                    place, 'too many boxes have no area inside their image', 'Give boxes in pixels of that image'
                )
            else:
                self.note(place, 'boxes with no area inside their image are left out')

    def remarks(self) -> list[str]:
        return [f'{what}: {_listed(places, NOTE_WIDTH)}' if places else what for what, places in self.notes.items()]

    def raise_faults(self) -> None:
        if not self.faults:
            return
        lines = []
        for (cause, remedy), places in self.faults.items():
            lines.append(f'{cause}: {_listed(list(map(str, places)), FAULT_WIDTH)}. {remedy}.')
        if len(lines) > 2 * NAMED:
            lines[2 * NAMED :] = [f'And {len(lines) - 2 * NAMED} more kinds of fault.']
        raise Faults('\n'.join(lines), self._culprits())

    def _culprits(self) -> dict[Path, str]:
        culprits = {}
        for (cause, _), places in self.faults.items():
            for place in places:
                file = (place.image or place.file) if isinstance(place, At) else place
                if not isinstance(file, Path):
                    return {}
                culprits[file] = cause
        return culprits


def _listed(places: list[str], width: int) -> str:
    if len(places) == 1:
        return places[0]
    names = list(dict.fromkeys(places))
    shown = names[:NAMED]
    while shown[1:] and sum(map(len, shown)) > width:
        shown.pop()
    more = ' and others' if len(shown) < len(names) else ''
    return f'{len(places)} in all, in {", ".join(shown)}{more}'
