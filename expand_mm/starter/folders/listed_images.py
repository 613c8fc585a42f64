"""Finding the images that a list or a YAML file names. It may have been written on another machine."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ...data.paths import same_name, without_ending
from ...formats import words
from ...formats.folder import Folder
from ...formats.pairing import Parts, shared_ending, telling


class Images:
    """Finds images by the ends of their paths."""

    def __init__(self, images: Iterable[Path], folder: Folder) -> None:
        self.folder = folder
        self._by_ending: dict[Parts, set[Path]] = collections.defaultdict(set)
        self._by_folder: dict[Parts, list[Path]] = collections.defaultdict(list)
        self._known: dict[str, set[Path]] = {}  # VOC has eighty lists of the same lines.
        for image in images:
            folders = tuple(map(same_name, folder.folders(image)))
            self._by_folder[folders].append(image)
            bare = words.IMAGE_MARK.sub('', image.stem)
            for stem in {image.stem, image.name, bare, bare.lstrip('0') if bare.isdecimal() else bare}:
                for start in range(len(folders) + 1):
                    ending = (*folders[start:], same_name(stem))
                    self._by_ending[ending].add(image)
        self._folder_names = {part for folders in self._by_folder for part in folders}

    def named(self, line: str) -> set[Path]:
        """Those that match the most of a line's path. The line may go on with a mask's path, or with a flag."""
        if line not in self._known:
            whole = line.replace('\\', '/')
            starts = dict.fromkeys([whole, re.split('[,;\t]', whole)[0], whole.split()[0]])
            matches = (self._ending_as(PurePosixPath(start.strip(' "'))) for start in starts)
            self._known[line] = next(filter(None, matches), set())
        return self._known[line]

    def _ending_as(self, path: PurePosixPath) -> set[Path]:
        folders = tuple(map(same_name, path.parts[:-1]))
        stem = without_ending(path.name)
        # `val/5.jpg` is not `train/5.jpg`, even if there is no other.
        needed = self._folder_names.intersection(telling(folders[-2:]))
        for start in range(len(folders) + 1):
            for name in (path.name, stem):
                found = self._by_ending.get((*folders[start:], same_name(name)), set())
                found = {image for image in found if needed.issubset(map(same_name, self.folder.folders(image)))}
                if found:
                    exact = {image for image in found if image.stem == stem}
                    return exact or {image for image in found if same_name(image.stem) == same_name(stem)} or found
        return set()

    def under(self, place: str, home: Path) -> list[Path]:
        """Those in the folder that ``place`` names: from ``home`` on, or else under other folders than it then had."""
        parts = PurePosixPath(place.replace('\\', '/')).parts
        wanted = tuple(same_name(part) for part in parts if part != '..')
        for start in (home.joinpath(*parts), home.joinpath(*(part for part in parts if part != '..'))):
            start = Path(os.path.normpath(start))
            if start.is_relative_to(self.folder.root) and (found := self._below(self.folder.parts(start))):
                return found
        needed = {part for part in wanted[-2:] if words.split_named(part)}  # `valid/images` is not any `images`.
        fits = {}
        for folders in self._by_folder:
            for start_parts in (folders[:depth] for depth in range(1, len(folders) + 1)):
                shared = shared_ending(start_parts, wanted)
                if shared and shared >= min(len(wanted), len(start_parts), 2) and needed.issubset(start_parts):
                    fits[start_parts] = shared
        best = max(fits.values(), default=0)
        return [image for start_parts, shared in fits.items() if shared == best for image in self._below(start_parts)]

    def _below(self, start: Parts) -> list[Path]:
        start = tuple(map(same_name, start))
        return [image for folders, own in self._by_folder.items() if folders[: len(start)] == start for image in own]
