"""What has become of each file under the folder: its split, or why it is not used."""

from __future__ import annotations

import collections
import csv
import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data.record import Sample
from ...formats.folder import Folder
from ...formats.unused import Reason, Unused
from ...support.tables import as_text
from .splitting import SPLITS

OTHER_PICTURES = ('.gif', '.heic', '.heif', '.avif', '.jp2', '.jfif', '.ppm', '.pgm', '.dng', '.cr2', '.nef', '.svg')
LONGEST_EXAMPLE = 40


@dataclass(frozen=True)
class Account:
    """Each file is in one of the two. A file of many images may serve several splits."""

    folder: Folder
    used: dict[Path, list[str]]
    unused: dict[Path, Unused]

    def table(self) -> str:
        """The text of ``files.csv``."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator='\n')
        writer.writerow(['file', 'split', 'reason'])
        for path in self.folder.all_files:
            name = as_text(self.folder.name(path), guard='./')
            writer.writerow([name, ' '.join(self.used.get(path, ())), self.unused.get(path, '')])
        return _encodable(text.getvalue())

    def totals(self) -> list[str]:
        """A line for each reason, with one file as an example."""
        by_reason = collections.defaultdict(list)
        for path, unused in self.unused.items():
            by_reason[unused.reason].append(path)
        lines = []
        for reason in Reason:
            if paths := by_reason[reason]:
                example = ' '.join(self.folder.name(paths[0]).split())
                if len(example) > LONGEST_EXAMPLE:
                    example = f'{example[: LONGEST_EXAMPLE - 3]}...'
                lines.append(_encodable(f'{len(paths):>7,} {reason.value} ({example})'))
        return lines


def account_for(folder: Folder, samples: Sequence[Sample], sides: Mapping[Path, str]) -> Account:
    """It goes through all files, so none can be dropped without a word, whichever step has passed it over."""
    served: dict[Path, set[str]] = collections.defaultdict(set)
    for sample in samples:
        if sample.image in sides:
            served[sample.image].add(sides[sample.image])
            served[sample.source].add(sides[sample.image])
    every_split = set(sides.values())
    for path, own in folder.consulted.items():
        served[path] |= every_split.intersection(own) or every_split
    sources = {sample.source for sample in samples}
    images = set(folder.images)
    faulty_stems = {path.stem for path in folder.selection.faulty}

    def why(path: Path) -> Unused:
        if path in sources:
            return Unused(Reason.PARTNER_UNUSED)
        unused = folder.unused.get(path) or Unused(_reason_by_kind(path, images, folder))
        if unused.reason in (Reason.NO_IMAGE, Reason.NO_LABEL) and path.stem in faulty_stems:
            return Unused(Reason.PARTNER_FAULTY)
        return unused

    used = {path: sorted(served[path], key=SPLITS.index) for path in folder.all_files if path in served}
    return Account(folder, used, {path: why(path) for path in folder.all_files if path not in used})


def _reason_by_kind(path: Path, images: Collection[Path], folder: Folder) -> Reason:
    if path in images:
        return Reason.NO_LABEL
    if path.suffix.lower() in OTHER_PICTURES:
        return Reason.OTHER_PICTURE
    return Reason.UNREAD_FORMAT if folder.is_named_after_image(path) else Reason.OTHER


def _encodable(text: str) -> str:
    """A file's name may have bytes that are no UTF-8."""
    return text.encode(errors='backslashreplace').decode()
