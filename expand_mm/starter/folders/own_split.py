"""The split that a folder's owner has made, by the names of folders or by lists."""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...data.paths import same_name
from ...data.record import Sample
from ...formats import words
from ...formats.folder import Folder
from ...support.errors import ExpandError
from .split_lists import listed_sides

Place = tuple[str, ...]
# Stands for a folder that holds the files of many images, so that their names are read as folders' are.
FILES = ''
EVERYDAY_WORDS = ('test', 'tests', 'valid', 'dev')
# Where two signs disagree, an image is held out rather than trained on.
PRECEDENCE = ('test', 'val', 'train')


def own_sides(
    samples: Sequence[Sample], folder: Folder, classes: Collection[str], given: Mapping[str, Sequence[str]]
) -> dict[Path, set[str]]:
    """The splits that each image is said to be in. An image with none is left out.

    Args:
        samples: The labelled images. One may have several samples, from several files.
        folder: The folder that holds them.
        classes: A folder that is named as one of these may be a class's.
        given: For each split, the folders that the user names for it.
    """
    names = _Names(samples, folder, classes, given)
    if not any(given.values()) and (listed := listed_sides(samples, folder, names.has_split)):
        return listed
    sides = collections.defaultdict(set)
    unnamed = []
    for sample in samples:
        side = names.side_of(sample)
        sides[sample.image].add(side or 'train')
        if side is None:
            unnamed.append(sample.image)
    in_split = {sample.image for sample in samples if names.side_of(sample) == 'train'}
    strays = [image for image in unnamed if sides[image] == {'train'} and image not in in_split]
    if strays and in_split and not any(given.values()):
        name = '/'.join(folder.folders(strays[0])) or '.'
        raise _unclear(name, 'lies beside the training images, and names no split')
    return sides


class _Names:
    """Reads splits from the parts of paths. A part that all samples share says nothing."""

    def __init__(
        self, samples: Sequence[Sample], folder: Folder, classes: Collection[str], given: Mapping[str, Sequence[str]]
    ) -> None:
        self.folder = folder
        self.classes = set(map(same_name, classes))
        self.children: dict[Place, set[str]] = collections.defaultdict(set)
        for place in {place for sample in samples for place in self._places(sample)}:
            for depth, part in enumerate(place):
                self.children[place[:depth]].add(part)
        self.given = {place: side for side, names in given.items() for name in names for place in self._find(name)}
        self.unclear: list[Place] = []
        self._sides: dict[Place, str | None] = {}
        self.has_split = any(self.side_of(sample, strict=False) for sample in samples)

    def side_of(self, sample: Sample, strict: bool = True) -> str | None:
        """What a file of many images is called comes first, then the image's folder, then the label's."""
        for place in self._places(sample):
            if place not in self._sides:
                self._sides[place] = self._side_of_place(place)
            if strict and self.unclear:
                raise _unclear('/'.join(self.unclear[0]), 'may be held out, or may be named so for another reason')
            if self._sides[place]:
                return self._sides[place]
        return None

    def _places(self, sample: Sample) -> list[Place]:
        by_file = [(FILES, sample.subset)] if sample.subset else []
        return [*by_file, self.folder.folders(sample.image), self.folder.folders(sample.source)]

    def _find(self, name: str) -> list[Place]:
        """The folders whose path ends so."""
        ending = Path(name).parts
        if not ending:
            return [()]
        places = [(*parent, child) for parent, children in self.children.items() for child in children]
        found = [place for place in places if (*self.folder.root.parts, *place)[-len(ending) :] == ending]
        if not found:
            raise ExpandError(f'{self.folder.root} has no folder {name} with labelled images')
        return found

    def _side_of_place(self, place: Place) -> str | None:
        lineage = [place[:depth] for depth in range(len(place) + 1)]
        for ancestor in reversed(lineage[1:]):
            if ancestor in self.given:
                return self.given[ancestor]
        sides = {self._side_of_part(ancestor) for ancestor in lineage[1:]}
        return next((side for side in PRECEDENCE if side in sides), self.given.get(()))

    def _side_of_part(self, place: Place) -> str | None:
        name = place[-1]
        named = words.split_named(name)
        siblings = self.children[place[:-1]] - {name, FILES}
        if named is None or not siblings:
            return None
        other_splits = [other for other in map(words.split_named, siblings) if other]
        if same_name(name) in self.classes and not other_splits:
            return None
        if named.rest:  # `cars_test` beside `cars_train`, but not `test_tube`
            is_clear = any(other.rest == named.rest and other.split != named.split for other in other_splits)
        else:  # not `test` beside `control`, nor `valid` beside `invalid`
            is_clear = name.lower() not in EVERYDAY_WORDS or bool(other_splits) or all(map(words.is_kind, siblings))
        if is_clear:
            return named.split
        if named.split != 'train':
            self.unclear.append(tuple(filter(None, place)))
        return None


def _unclear(name: str, why: str) -> ExpandError:
    return ExpandError(
        f"'{name}' {why}. Say what it is with --train, --val or --test, or pass --draw-split to pool all images"
    )
