"""Which image a label belongs to. A name alone does not say: every split, clip or site may have its ``1.jpg``."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..data.paths import same_name, without_ending
from . import words

Parts = tuple[str, ...]


class Label(NamedTuple):
    """What a label says of its image."""

    file: Path
    stated: str | None = None  # the image's path as the file gives it. None for a file that is named after its image
    subset: str = ''  # what a file of many images calls this one's split

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.file.name if self.stated is None else self.stated.replace('\\', '/'))


class _Origin(NamedTuple):
    """What all labels of one folder or file share."""

    folders: Parts
    stated: Parts  # the folders of the stated path
    subset: str


class Pairing:
    def __init__(self, root: Path, images: Iterable[Path]) -> None:
        self._depth = len(root.parts)
        self._by_name: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_bare_name: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_folder_and_name: dict[tuple[str, str], list[Path]] = collections.defaultdict(list)
        self._splits: set[str] = set()
        for image in images:
            name = same_name(image.stem)
            self._by_name[name].append(image)
            self._by_bare_name[same_name(words.IMAGE_MARK.sub('', image.stem))].append(image)
            for part in set(telling(self._folders(image))):
                self._by_folder_and_name[part, name].append(image)
            self._splits |= _splits_in(self._folders(image))

    def has_stem(self, stem: str) -> bool:
        return same_name(stem) in self._by_name

    def namesakes(self, name: str) -> list[Path]:
        """``a.jpg`` for any of ``a.xml``, ``a.jpg.xml`` and ``a_mask.png``, in any folder."""
        stem = os.path.splitext(name)[0]
        bare = same_name(words.MASK_MARK.sub('', stem))
        for key in (same_name(name), same_name(stem), same_name(without_ending(stem)), bare):
            if key in self._by_name:
                return self._by_name[key]
        return self._by_bare_name.get(bare, [])

    def images_of(self, labels: Iterable[Label]) -> dict[Label, list[Path]]:
        """For each label, the images that fit it best: none, one, or several that nothing tells apart."""
        groups = collections.defaultdict(list)
        for label in labels:
            groups[_Origin(self._folders(label.file), label.path.parts[:-1], label.subset)].append(label)
        found = {}
        for origin, group in groups.items():
            options = {label: self._options(label, origin) for label in group}
            # Where some of a folder's labels have their images, the others have theirs too, or have none.
            bonds = {image: _bond(origin, self._folders(image)) for each in options.values() for image in each}
            closest = max(bonds.values(), default=None)
            for label, images in options.items():
                found[label] = self._best(label, origin, [image for image in images if bonds[image] == closest])
        return found

    def _folders(self, path: Path) -> Parts:
        return path.parts[self._depth : -1]

    def _options(self, label: Label, origin: _Origin) -> list[Path]:
        """The label's namesakes, but for those in another split."""
        images = self.namesakes(label.path.name)
        if len(images) > 1:  # The look-up spares ranking them all, where a thousand clips share their frames' names.
            name = same_name(images[0].stem)
            near = (self._by_folder_and_name.get((part, name)) for part in telling(origin.folders + origin.stated))
            images = min(filter(None, near), key=len, default=images)
        own = _splits_in(origin.stated) or _splits_in((*origin.folders, origin.subset))
        if label.stated is not None and own.isdisjoint(self._splits):
            return images  # A file may hold out some images of the one folder, as COCO's `minival` does.
        return [image for image in images if _may_share_split(own, _splits_in(self._folders(image)))]

    def _best(self, label: Label, origin: _Origin, images: list[Path]) -> list[Path]:
        if len(images) < 2:
            return images
        hints = {*origin.folders, *origin.stated, origin.subset}
        own = _splits_in((*origin.folders, origin.subset))
        spelt = {label.path.stem, words.MASK_MARK.sub('', label.path.stem)}

        def rank(image: Path) -> tuple[bool, bool, int, int, bool, bool]:
            folders = self._folders(image)
            return (
                bool(own & _splits_in(folders)),
                bool(telling(folders)) and telling(folders) == telling(origin.folders),
                len(hints.intersection(folders)) + (folders == origin.folders),
                shared_ending(folders[::-1], origin.folders[::-1]),  # how far they start alike
                image.name in (label.path.name, label.path.stem),
                image.stem in spelt,
            )

        ranks = {image: rank(image) for image in images}
        best = max(ranks.values())
        return [image for image in images if ranks[image] == best]


def shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    """How many of two paths' last parts are alike."""
    count = 0
    for one, other in zip(reversed(first), reversed(second)):
        if same_name(one) != same_name(other):
            break
        count += 1
    return count


@functools.lru_cache(maxsize=2**12)
def _bond(origin: _Origin, folders: Parts) -> tuple[int, bool]:
    """How well a folder of images fits the stated path, and whether it is the labels' own.

    ``clip7/images`` is that of ``clip7/labels``, and every folder is that of a bare ``labels``.
    """
    place = telling(origin.folders)
    return shared_ending(folders, origin.stated), telling(folders)[: len(place)] == place


@functools.lru_cache(maxsize=2**16)
def telling(folders: Parts) -> Parts:
    """The folders that say which part of the data they hold, and not just what kind of file."""
    return tuple(same_name(part) for part in folders if not words.is_kind(part))


@functools.lru_cache(maxsize=2**16)
def _splits_in(parts: Parts) -> frozenset[str]:
    return frozenset(split for part in parts for split in words.splits_meant(part))


def _may_share_split(first: frozenset[str], second: frozenset[str]) -> bool:
    """``trainval`` may hold ``val``. A ``test/train`` is not ``test/val``, though both lie under ``test``."""
    return first <= second or second <= first
