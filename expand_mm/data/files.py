"""Finding the files that a list or an annotation names, and reading an image's size."""

from __future__ import annotations

import collections
import os
import unicodedata
from pathlib import Path

from PIL import ExifTags, Image

from .findings import Findings

IMAGE_ENDINGS = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp')
# What archives and file managers leave beside the data.
LITTER = ('.', '__MACOSX')


def same_name(name: object) -> str:
    """Names that differ in letter case, spaces or Unicode form alone give the same text."""
    return ' '.join(unicodedata.normalize('NFC', str(name)).replace('\ufeff', '').casefold().split())


def walk(folder: str | Path) -> list[Path]:
    found, seen = [], set()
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
            for entry in os.listdir(folder) if os.path.isdir(folder) else ():
                if entry.lower().endswith(self.endings):
                    self.folders[folder][same_name(os.path.splitext(entry)[0])].append(entry)
        matches = self.folders[folder].get(same_name(os.path.splitext(name)[0]), [])
        return os.path.join(folder, matches[0]) if len(matches) == 1 else None

    def require(self, path: str, source: object, findings: Findings) -> str | None:
        if (found := self.find(path)) is None:
            cause = f'{source} names a file that is missing, or is there under several other endings'
            findings.fault(path, cause, 'Add the file, or remove its entry')
        return found


def read_list(path: str | Path, findings: Findings) -> list[str]:
    """A split list's names, without blank lines, padding or file endings."""
    try:
        lines = Path(path).read_text(encoding='utf-8-sig').replace('\\', '/').splitlines()
    except OSError as error:
        findings.fault(path, f'a split list cannot be read ({error.strerror})', 'Correct ann_file or data_root')
    except UnicodeDecodeError:
        findings.fault(path, 'a split list is not UTF-8 text', 'Save it as UTF-8')
    else:
        names = filter(None, map(str.strip, lines))
        return [os.path.splitext(n)[0] if n.lower().endswith((*IMAGE_ENDINGS, '.xml')) else n for n in names]
    return []


def image_size(path: str | Path, findings: Findings) -> tuple[int, int] | None:
    """Width and height as the image is shown and as OpenCV loads it: turned by its EXIF tag."""
    try:
        with Image.open(path) as image:
            turned = 'exif' in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if turned else image.size
    except (OSError, Image.DecompressionBombError):
        findings.fault(path, 'an image cannot be read', 'Save it again, or remove it')
        return None


def check_size(image: str, stated: tuple[int, int], source: object, findings: Findings) -> tuple[int, int]:
    """The image's size. It is opened if the reading is thorough, or the annotation states none."""
    size = (image_size(image, findings) if findings.thorough or not all(stated) else None) or stated
    if all(stated) and size != stated:
        place = f'{source} ({stated[0]}x{stated[1]}, against {size[0]}x{size[1]})'
        findings.fault(place, 'boxes were drawn on an image of another size', 'Use that image, or label this one')
    return size
