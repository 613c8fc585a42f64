"""The files in a user's folder, and which image each label belongs to."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ..data.findings import Findings
from ..data.paths import IMAGE_ENDINGS, same_name, walk, without_ending
from ..support.errors import ExpandError
from . import words

MASK_ENDINGS = (*IMAGE_ENDINGS, '.gif')


class Folder:
    """``labels`` narrows the label files down to those in one subfolder or file."""

    def __init__(self, root: Path, findings: Findings, labels: Path | None = None) -> None:
        if not root.is_dir():
            raise ExpandError(f'{root} is not a folder')
        self.root = root
        self.findings = findings
        self.all_files = walk(root)
        self.files = [path for path in self.all_files if not any(map(words.BY_PRODUCT.fullmatch, self.folders(path)))]
        self.label_files = self.files if labels is None else self._under(labels)
        self.consulted: set[Path] = set()  # lists of classes and of splits, which count as much as the labels

        pictures = [path for path in self.files if path.suffix.lower() in MASK_ENDINGS]
        masks = set(filter(self._is_mask, pictures))
        if labels is not None and not masks.intersection(self.label_files) and self._only_pictures():
            masks.update(self.label_files)
        self._take_images(path for path in pictures if path not in masks)
        if not any(self._named_as(mask.name) for mask in masks):  # Such names can mislead: `with_mask/1.jpg`.
            masks = set()
            self._take_images(pictures)
        self.masks = [path for path in self.label_files if path in masks]

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def folders(self, path: Path) -> tuple[str, ...]:
        return self.parts(path)[:-1]

    def name(self, path: Path) -> str:
        return '/'.join(self.parts(path))

    def labels_ending(self, ending: str) -> list[Path]:
        return [path for path in self.label_files if path.suffix.lower() == ending]

    def has_image_for(self, label: Path) -> bool:
        return same_name(label.stem) in self._by_stem

    def is_named_after_image(self, path: Path) -> bool:
        """Also under a mark, as ``1_annotation.yaml`` is."""
        return bool(self._named_as(path.name))

    def image_for(self, label: Path, name: str | None = None) -> Path | None:
        """The image that a label file is named after, or that it calls ``name``. Without one, that is a fault."""
        stated = PurePosixPath((name or label.name).replace('\\', '/'))
        options = self._named_as(stated.name)
        if len(options) > 1:
            options = self._nearest(options, label, stated)
        if len(options) == 1:
            return options[0]
        cause = 'a label fits several images' if options else 'a label has no image'
        place = label if name is None else f'{label} ({name})'
        self.findings.fault(place, cause, 'Give each label one image of its name, or remove it')
        return None

    def _under(self, labels: Path) -> list[Path]:
        """The path may start in the folder, or where the user stands."""
        for place in (self.root / labels, labels.expanduser().resolve()):
            place = Path(os.path.normpath(place))
            if found := [path for path in self.all_files if path.parts[: len(place.parts)] == place.parts]:
                return found
        raise ExpandError(f'--labels {labels}: {self.root} has no such file, and no such folder with files')

    def _only_pictures(self) -> bool:
        return all(path.suffix.lower() in MASK_ENDINGS for path in self.label_files)

    def _take_images(self, pictures: Iterable[Path]) -> None:
        self.images = [path for path in pictures if path.suffix.lower() in IMAGE_ENDINGS]
        self._by_stem: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_bare_stem: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_place: dict[tuple[str, ...], list[Path]] = collections.defaultdict(list)
        for image in self.images:
            self._by_stem[same_name(image.stem)].append(image)
            self._by_bare_stem[same_name(words.IMAGE_MARK.sub('', image.stem))].append(image)
            self._by_place[_place(self.folders(image), image.stem)].append(image)

    def _is_mask(self, path: Path) -> bool:
        """By the nearest folder that says either, unless a picture that is no JPEG says so in its own name."""
        if words.MASK_MARK.search(path.stem) and path.suffix.lower() not in ('.jpg', '.jpeg'):
            return True
        for part in map(str.lower, reversed(self.folders(path))):
            if words.IMAGE_FOLDER.search(part):
                return 'mask' in part
            if words.MASK_FOLDER.search(part):
                return True
        return False

    def _named_as(self, name: str) -> list[Path]:
        """``a.jpg`` for any of ``a.xml``, ``a.jpg.xml`` and ``a_mask.png``."""
        stem = os.path.splitext(name)[0]
        bare = same_name(words.MASK_MARK.sub('', stem))
        for key in (same_name(stem), same_name(name), same_name(without_ending(stem)), bare):
            if key in self._by_stem:
                return self._by_stem[key]
        return self._by_bare_stem.get(bare, [])

    def _nearest(self, options: list[Path], label: Path, stated: PurePosixPath) -> list[Path]:
        """Those whose path is most like the label's. The look-up spares the ranking where many folders share names."""
        options = self._by_place.get(_place((*self.folders(label), *stated.parts[:-1]), options[0].stem), options)
        label_parts = (*self.folders(label), label.stem)
        hints = {*label_parts, *stated.parts}

        def likeness(image: Path) -> tuple[int, bool, int, bool]:
            folders = self.folders(image)
            return (
                shared_ending(folders, stated.parts[:-1]),
                _splits_in(folders) == _splits_in(label_parts),
                len(hints.intersection(folders)),
                image.name == stated.name,
            )

        ranks = {image: likeness(image) for image in options}
        best = max(ranks.values())
        return [image for image, rank in ranks.items() if rank == best]


def shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    """How many of two paths' last parts are alike."""
    count = 0
    for one, other in zip(reversed(first), reversed(second)):
        if same_name(one) != same_name(other):
            break
        count += 1
    return count


def _place(folders: Sequence[str], stem: str) -> tuple[str, ...]:
    """Alike for ``clip7/images/1.jpg`` and ``clip7/labels/1.txt``. Under no such folder, nothing is known."""
    telling = [part for part in folders if not words.is_kind(part)]
    return (*telling, same_name(stem)) if telling else (*folders, '', same_name(stem))


def _splits_in(parts: Iterable[str]) -> set[str]:
    return {named.split for part in parts if (named := words.split_named(part))}
