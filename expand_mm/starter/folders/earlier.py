"""The split that ``init`` stored when it last read the folder. A model may have trained on it, so it must hold."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...data import manifest
from ...data.findings import Findings
from ...data.image_facts import ImageFacts, inspect_images
from ...data.likeness import Likeness
from ...data.paths import read_list
from ...formats.folder import Folder
from ...images.sameness import Sameness
from .listed_images import Images
from .splitting import SPLITS


@dataclass(frozen=True)
class EarlierSplit:
    seed: int
    by_digest: dict[str, str]  # finds an image that was moved or renamed
    by_name: dict[str, str]  # finds one that was edited
    root: Path | None = None  # where its images lay

    @classmethod
    def stored_in(cls, place: Path) -> EarlierSplit:
        """Empty if nothing is stored there."""
        by_name = {}
        for side in SPLITS:
            for path in place.glob(f'{side}*'):
                by_name.update(dict.fromkeys(_names_in(path), side))
        if not (place / manifest.NAME).exists():
            return cls(0, {}, by_name)
        stored = manifest.Manifest.load(place / manifest.NAME)
        return cls(stored.seed, stored.sides, by_name, Path(stored.root))

    def over(self, other: EarlierSplit) -> EarlierSplit:
        """This split, and the other one for the images that this one does not know."""
        return EarlierSplit(self.seed, other.by_digest | self.by_digest, other.by_name | self.by_name)

    def sides(self, facts: Mapping[Path, ImageFacts], folder: Folder) -> dict[Path, str]:
        found = {path: self.by_digest[image.digest] for path, image in facts.items() if image.digest in self.by_digest}
        if self.by_name:
            images = Images(facts, folder)
            for name, side in self.by_name.items():
                if len(named := images.named(name)) == 1:
                    found.setdefault(next(iter(named)), side)
        return found


def trained_on(split: EarlierSplit, facts: Mapping[Path, ImageFacts], folder: Folder) -> set[Path]:
    """The images in the training set of ``split``. One that was saved anew is found if its original is still there."""
    sides = split.sides(facts, folder)
    found = {path for path, side in sides.items() if side == 'train'}
    unknown = [path for path in facts if path not in sides]
    if not unknown or split.root is None:
        return found
    originals = [split.root / name for name, side in split.by_name.items() if side == 'train']
    old_facts = inspect_images(originals, Findings())  # Those that are gone are no fault.
    likeness = Likeness({**old_facts, **facts})
    verdicts = likeness.judged(likeness.nominated(unknown, list(old_facts)))
    return found | {path for (path, _), verdict in verdicts.items() if verdict >= Sameness.COPY}


def _names_in(path: Path) -> list[str]:
    if path.suffix == '.txt':
        return read_list(path, Findings(), keep_endings=True)
    if path.suffix == '.json' and not path.with_suffix('.txt').exists():  # In format 2, COCO labels had no list.
        return [image['file_name'] for image in json.loads(path.read_bytes())['images']]
    return []
