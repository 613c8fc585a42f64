"""The split that the names of folders give, and those of files of many images."""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...data.paths import same_name
from ...data.record import Sample
from ...formats import words
from ...formats.folder import Folder
from ...support.errors import ExpandError, advice

Place = tuple[str, ...]
# Stands for a folder that holds the files of many images, so that their names are read as folders' are.
FILES = ''
EVERYDAY_WORDS = ('test', 'tests', 'valid', 'dev')
# Where two signs disagree, an image is held out rather than trained on.
PRECEDENCE = ('test', 'val', 'train')


class FolderNames:
    """Reads splits from the parts of paths. A part that all samples share says nothing.

    Args:
        samples: The labelled images. One may have several samples, from several files.
        folder: The folder that holds them.
        classes: A folder that is named as one of these may be a class's.
        given: For each split, the folders that the user names for it.
    """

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
        self.unclear: set[Place] = set()
        self._sides: dict[Place, str | None] = {}
        self.has_split = any(self.side_of(sample, strict=False) for sample in samples)

    def side_of(self, sample: Sample, strict: bool = True) -> str | None:
        """The user's word comes first, then a file of many images, the image's folder, and the label's."""
        places = sorted(self._places(sample), key=lambda place: not self._given_side(place))
        for place in places:
            if place not in self._sides:
                self._sides[place] = self._side_of_place(place)
            doubts = [place[:depth] for depth in range(len(place) + 1) if place[:depth] in self.unclear]
            if strict and doubts and not self.is_given(sample):
                name = '/'.join(filter(None, doubts[0]))
                raise unclear(name, 'may be held out, or may be named so for another reason')
            if self._sides[place]:
                return self._sides[place]
        return self.given.get(())

    def is_given(self, sample: Sample) -> bool:
        """Whether the user has named a folder that holds it."""
        return any(place[:depth] in self.given for place in self._places(sample) for depth in range(len(place) + 1))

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
            raise ExpandError(f'{self.folder.root} has no list {name}, and no such folder with labelled images')
        return found

    def _given_side(self, place: Place) -> str | None:
        ancestors = (place[:depth] for depth in range(len(place), 0, -1))
        return next((self.given[ancestor] for ancestor in ancestors if ancestor in self.given), None)

    def _side_of_place(self, place: Place) -> str | None:
        if given := self._given_side(place):
            return given
        sides = {self._side_of_part(place[:depth]) for depth in range(1, len(place) + 1)}
        return next((side for side in PRECEDENCE if side in sides), None)

    def _side_of_part(self, place: Place) -> str | None:
        name = place[-1]
        named = words.split_named(name)
        if named is None:
            return None
        siblings = self.children[place[:-1]] - {name, FILES}
        if not siblings:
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
            self.unclear.add(place)
        return None


def unclear(name: str, why: str) -> ExpandError:
    options = ', '.join(advice(f'--{side}', name) for side in reversed(PRECEDENCE))
    return ExpandError(f"'{name}' {why}. Say what it is with one of {options}, or pass {advice('--draw-split')}")
