"""Reading a folder's labels into one sample for each image."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from pathlib import Path

from ...data.findings import At
from ...data.record import Sample
from ...formats import words
from ...formats.folder import Folder
from ...formats.known import BY_PATTERN, Format
from ...formats.unused import Reason
from ...support.errors import ExpandError, advice


def collect(folder: Folder, kind: Format, files: Sequence[Path]) -> list[Sample]:
    """Samples in the order of their images. An image that several files label alike has one for each."""
    samples = _without_augmented(list(kind.read(folder, files)), folder)
    folder.findings.raise_faults()
    if not samples:
        raise ExpandError(
            f'no label has an image: {files[0]} fits none of the images, such as {folder.name(folder.images[0])}. '
            f'If they belong together, {BY_PATTERN}'
        )
    samples.sort(key=lambda sample: str(sample.image))
    first_of: dict[Path, Sample] = {}
    clashes = []
    for sample in samples:
        first = first_of.setdefault(sample.image, sample)
        if first is not sample and not _are_labelled_alike(first, sample):
            clashes.append((first, sample))
    _refuse_two_label_sets(clashes, len(first_of), folder)
    for first, second in clashes:
        place = At(first.source, f'and {folder.name(second.source)}', first.image)
        folder.findings.fault(place, 'an image is labelled twice', 'Keep one')
    folder.findings.raise_faults()
    return samples


def _are_labelled_alike(first: Sample, second: Sample) -> bool:
    if first.is_mask:
        return first.source.read_bytes() == second.source.read_bytes()
    return first.shapes == second.shapes


def _without_augmented(samples: list[Sample], folder: Folder) -> list[Sample]:
    """Nothing says which original such a copy shows, so it could carry a held-out image into training."""
    copies = {path for path in folder.files if any(map(words.AUGMENTED.fullmatch, folder.folders(path)))}
    originals = [sample for sample in samples if sample.image not in copies]
    if folder.selection.images or not originals:
        return samples
    for path in {*copies, *(sample.source for sample in samples if sample.image in copies)}:
        folder.unused.pop(path, None)
        folder.leave_out(path, Reason.AUGMENTED)
    return originals


def _refuse_two_label_sets(clashes: list[tuple[Sample, Sample]], images: int, folder: Folder) -> None:
    if len(clashes) <= images / 2:
        return
    places = collections.Counter(_where_they_part(one.source, other.source, folder) for one, other in clashes)
    first, second = places.most_common(1)[0][0]
    options = ' or '.join(advice('--labels', _pattern_for(place, clashes, folder)) for place in (first, second))
    raise ExpandError(f'the images are labelled twice, in {first} and in {second}. Pass {options}')


def _where_they_part(first: Path, second: Path, folder: Folder) -> tuple[str, str]:
    one, other = folder.parts(first), folder.parts(second)
    length = next((index + 1 for index, pair in enumerate(zip(one, other)) if pair[0] != pair[1]), len(one))
    return '/'.join(one[:length]), '/'.join(other[:length])


def _pattern_for(place: str, clashes: list[tuple[Sample, Sample]], folder: Folder) -> str:
    """What takes this set of labels in all splits, and not just in the one where ``place`` lies."""
    path = folder.root / place
    for sample in (sample for clash in clashes for sample in clash):
        if sample.source == path and not sample.subset:  # The two sets differ in their files' names.
            return '**/' + path.name.replace(sample.image.stem, '*', 1)
    parents = {folder.parts(first.source)[: place.count('/')] for first, _ in clashes}
    return place if len(parents) == 1 else f'**/{path.name}'
