"""Splits that files state: lists such as ``train.txt``, and YAML files such as YOLO's ``data.yaml``."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from ...data.paths import IMAGE_ENDINGS, read_list, same_name, without_ending
from ...data.record import Sample
from ...formats import words
from ...formats.class_files import is_yaml, read_yaml
from ...formats.folder import Folder, shared_ending


class Images:
    """Finds images by the ends of their paths, as lists name them."""

    def __init__(self, images: Iterable[Path], folder: Folder) -> None:
        self.folder = folder
        self.by_ending: dict[tuple[str, ...], set[Path]] = collections.defaultdict(set)
        self.by_folder: dict[tuple[str, ...], list[Path]] = collections.defaultdict(list)
        for image in images:
            folders = tuple(map(same_name, folder.folders(image)))
            self.by_folder[folders].append(image)
            bare = words.IMAGE_MARK.sub('', image.stem)
            for stem in {image.stem, image.name, bare, bare.lstrip('0') if bare.isdecimal() else bare}:
                for start in range(len(folders) + 1):
                    ending = (*folders[start:], same_name(stem))
                    self.by_ending[ending].add(image)

    def named(self, line: str) -> set[Path]:
        """Those that match the most of a line's path. The line may go on with a mask's path, or with a flag."""
        for name in (line, without_ending(line), line.split()[0], without_ending(line.split()[0])):
            parts = tuple(map(same_name, PurePosixPath(name).parts))
            for start in range(len(parts)):
                if found := self.by_ending.get(parts[start:]):
                    exact = {image for image in found if same_name(image.stem) == same_name(without_ending(parts[-1]))}
                    return exact or found
        return set()

    def under(self, place: str) -> list[Path]:
        """Those in the folder that ``place`` names, which may have had other folders above it."""
        wanted = tuple(same_name(part) for part in PurePosixPath(place.replace('\\', '/')).parts if part != '..')
        found = []
        for folders, images in self.by_folder.items():
            starts = (folders[:depth] for depth in range(1, len(folders) + 1))
            if wanted and any(shared_ending(start, wanted) >= min(len(wanted), max(len(start), 2)) for start in starts):
                found += images
        return found


def listed_sides(samples: Sequence[Sample], folder: Folder, has_split_folders: bool) -> dict[Path, set[str]]:
    """The splits that files put each image in. Empty if no file holds any image out."""
    images = Images({sample.image for sample in samples}, folder)
    members = _from_yaml(images, folder)
    if not members.keys() - {'train'} and not has_split_folders:
        members = _from_lists(images, folder, samples[0].is_mask)
    # Tools ask for a val split, so people name their training images twice.
    for side, other in (('test', 'val'), ('val', 'train'), ('test', 'train')):
        if side in members and members[side] == members.get(other):
            del members[side]
    if not members or (members.keys() == {'train'} and has_split_folders):
        return {}
    held_out = members.get('val', set()) | members.get('test', set())
    members.setdefault('train', {sample.image for sample in samples} - held_out)
    sides = collections.defaultdict(set)
    for side, own in members.items():
        for image in own:
            sides[image].add(side)
    return sides


def _from_yaml(images: Images, folder: Folder) -> dict[str, set[Path]]:
    members: dict[str, set[Path]] = collections.defaultdict(set)
    for path in folder.files:
        content = read_yaml(path, folder) if is_yaml(path, folder) else {}
        for key in content.keys() & words.SPLIT_WORDS.keys():
            entries = content[key] if isinstance(content[key], list) else [content[key]]
            found = {image for entry in entries for image in _resolve(entry, path, images)}
            if found:
                members[words.SPLIT_WORDS[key]] |= found
                folder.consulted.add(path)
    return dict(members)


def _resolve(entry: object, source: Path, images: Images) -> Iterable[Path]:
    """An entry is a list's path, a folder, or an image. One that is none of them is from another machine."""
    if not isinstance(entry, str) or not entry.strip():
        return ()
    if not entry.lower().endswith('.txt'):
        return images.under(entry) or images.named(entry)
    parts = PurePosixPath(entry.replace('\\', '/')).parts
    nearness = {path: shared_ending(path.parts, parts) for path in images.folder.files if path.suffix == '.txt'}
    nearest = max(nearness, key=nearness.__getitem__, default=source)
    return _read(nearest, images) if nearness.get(nearest) else ()


def _from_lists(images: Images, folder: Folder, has_masks: bool) -> dict[str, set[Path]]:
    lists = [path for path in folder.files if _is_list(path, folder)]
    usual = 'segmentation' if has_masks else 'main'  # VOC has lists for each of its tasks.
    lists = [path for path in lists if path.parent.name.lower() == usual] or lists
    members: dict[str, set[Path]] = collections.defaultdict(set)
    of_both: set[Path] = set()
    for path in lists:
        named = words.split_named(path.stem)
        assert named is not None
        own = of_both if 'trainval' in words.words_in(path.stem) else members[named.split]
        own.update(_read(path, images))
    if of_both:
        members['train'] |= of_both - members['val']
    return {side: own for side, own in members.items() if own}


def _is_list(path: Path, folder: Folder) -> bool:
    named = words.split_named(path.stem) if path.suffix.lower() == '.txt' else None
    return named is not None and not named.rest and not folder.has_image_for(path)


def _read(path: Path, images: Images) -> Iterator[Path]:
    folder = images.folder
    folder.consulted.add(path)
    for line in read_list(path, folder.findings, keep_endings=True):
        found = images.named(line)
        if len(found) > 1:  # A list in a subfolder speaks of that folder's images.
            nearness = {image: shared_ending(image.parts[::-1], path.parts[::-1]) for image in found}
            found = {image for image in found if nearness[image] == max(nearness.values())}
        if len(found) == 1:
            yield from found
        elif found:
            folder.findings.fault(f'{path} ({line})', 'a line of a split list fits several images', 'Add its folder')
        elif not line.startswith('#') and not folder.has_image_for(Path(without_ending(line) + IMAGE_ENDINGS[0])):
            folder.findings.fault(f'{path} ({line})', 'a split list names no image of the folder', 'Remove the line')
