"""Finding the files that a list or an annotation names, and reading an image's size."""

from __future__ import annotations

import collections
import os
import unicodedata
from pathlib import Path

from .findings import Findings
from .image_facts import inspect_image, report_unreadable
from .record import Size

IMAGE_ENDINGS = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')
# What archives and file managers leave beside the data.
LITTER = ('.', '__MACOSX')


def same_name(name: object) -> str:
    """Names that differ in letter case, spaces or Unicode form alone give the same text."""
    return ' '.join(unicodedata.normalize('NFC', str(name)).replace('\ufeff', '').casefold().split())


def walk(folder: str | Path) -> list[Path]:
    found = []
    seen = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        kept = (name for name in children if not name.startswith(LITTER))
        children[:] = [name for name in kept if os.path.realpath(os.path.join(parent, name)) not in seen]
        found += [Path(parent, name) for name in names if not name.startswith(LITTER)]
    return sorted(found, key=str)


class Finder:
    """Takes a file under another ending or letter case, where that is the only one. Each folder is listed once."""

    def __init__(self, endings: tuple[str, ...] = IMAGE_ENDINGS) -> None:
        self.endings = endings
        self.folders: dict[str, dict[str, list[str]]] = {}

    def find(self, path: str) -> str | None:
        if os.path.isfile(path):
            return path
        folder, name = os.path.split(path.replace('\\', '/'))
        if folder not in self.folders:
            self.folders[folder] = collections.defaultdict(list)
            entries = os.listdir(folder) if os.path.isdir(folder) else []
            for entry in entries:
                if entry.lower().endswith(self.endings):
                    self.folders[folder][same_name(os.path.splitext(entry)[0])].append(entry)
        matches = self.folders[folder].get(same_name(os.path.splitext(name)[0]), [])
        return os.path.join(folder, matches[0]) if len(matches) == 1 else None

    def require(self, path: str, source: object, findings: Findings) -> str | None:
        if (found := self.find(path)) is None:
            cause = f'{source} names a file that is missing, or is there under several other endings'
            findings.fault(path, cause, 'Add the file, or remove its entry')
        return found


def read_text(path: str | Path, what: str, findings: Findings) -> str:
    """A text file's content. If it cannot be read, that is a fault of ``what`` it is, such as 'a split list'."""
    try:
        return Path(path).read_text(encoding='utf-8-sig')
    except OSError as error:
        findings.fault(path, f'{what} cannot be read ({error.strerror})', 'Correct its path or its permissions')
    except UnicodeDecodeError:
        findings.fault(path, f'{what} is not UTF-8 text', 'Save it as UTF-8')
    return ''


def read_lines(path: str | Path, what: str, findings: Findings) -> list[str]:
    """The lines that are not blank, without their padding."""
    return [line.strip() for line in read_text(path, what, findings).splitlines() if line.strip()]


def read_list(path: str | Path, findings: Findings, keep_endings: bool = False) -> list[str]:
    """A split list's names."""
    names = [line.replace('\\', '/') for line in read_lines(path, 'a split list', findings)]
    return names if keep_endings else [without_ending(name) for name in names]


def without_ending(name: str) -> str:
    """Only an image's or a label's ending goes, since a name may hold other dots."""
    return os.path.splitext(name)[0] if name.lower().endswith((*IMAGE_ENDINGS, '.xml')) else name


def image_size(path: str | Path, findings: Findings) -> Size | None:
    """Width and height as the image loads for training: turned by its EXIF tag, where OpenCV obeys that."""
    facts = inspect_image(Path(path))
    if facts is None:
        report_unreadable(path, findings)
        return None
    return facts.size
