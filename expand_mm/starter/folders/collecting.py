"""Reading a folder's labels into one sample for each image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from pathlib import Path

from ...data.record import Sample
from ...formats import words
from ...formats.folder import Folder
from ...formats.known import FORMATS
from ...support.errors import ExpandError

UNLABELLED = 'images with no label file are left out; an image that shows nothing needs an empty one'


def collect(folder: Folder, kind: str, files: Sequence[Path]) -> list[Sample]:
    """Samples in the order of their images. An image that several files label alike has one for each."""
    samples = _without_augmented(list(FORMATS[kind].read(folder, files)), folder)
    samples.sort(key=lambda sample: str(sample.image))
    first_of: dict[Path, Sample] = {}
    clashes = []
    for sample in samples:
        first = first_of.setdefault(sample.image, sample)
        if first is not sample and (sample.is_mask or first.shapes != sample.shapes):
            clashes.append((first.source, sample.source))
    _refuse_two_label_sets(clashes, len(first_of), folder)
    for first_source, second_source in clashes:
        folder.findings.fault(f'{first_source} and {second_source}', 'an image is labelled twice', 'Keep one')
    folder.findings.raise_faults()
    for image in folder.images:
        if image not in first_of and not _is_augmented(image, folder):
            folder.findings.note(image, UNLABELLED)
    return samples


def _is_augmented(image: Path, folder: Folder) -> bool:
    return any(map(words.AUGMENTED.fullmatch, folder.folders(image)))


def _without_augmented(samples: list[Sample], folder: Folder) -> list[Sample]:
    """Nothing says which original such a copy shows, so it could carry a held-out image into training."""
    originals = [sample for sample in samples if not _is_augmented(sample.image, folder)]
    if not originals:
        return samples
    for sample in samples:
        if _is_augmented(sample.image, folder):
            folder.findings.note(sample.image.parent, 'images in a folder of augmented copies are left out')
    return originals


def _refuse_two_label_sets(clashes: list[tuple[Path, Path]], images: int, folder: Folder) -> None:
    if len(clashes) <= images / 2:
        return
    places = collections.Counter(_where_they_part(*map(folder.parts, clash)) for clash in clashes)
    first, second = places.most_common(1)[0][0]
    raise ExpandError(f'the images are labelled twice, in {first} and in {second}. Choose one with --labels')


def _where_they_part(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, str]:
    length = next((index + 1 for index, (one, other) in enumerate(zip(first, second)) if one != other), len(first))
    return '/'.join(first[:length]), '/'.join(second[:length])
