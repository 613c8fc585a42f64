"""What the formats with one file for many images share: their entries become samples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..data.findings import At
from ..data.record import Sample, Shape, Size
from .folder import Folder
from .pairing import Label, shared_ending


class Entry(NamedTuple):
    label: Label
    size: Size
    shapes: list[Shape]


def samples_of(entries: Sequence[Entry], folder: Folder) -> Iterator[Sample]:
    """For the entries of one file. Those of one name are joined, as when two passes of labelling were."""
    joined: dict[Label, Entry] = {}
    for entry in entries:
        first = joined.setdefault(entry.label, entry)
        if first is not entry:
            known = set(first.shapes)
            first.shapes.extend(shape for shape in entry.shapes if shape not in known)
    claims: dict[tuple[object, str], list[Label]] = {}
    found = folder.images_of(list(joined))
    for label, images in found.items():
        claims.setdefault((images[0], label.subset), []).append(label)
    for labels in claims.values():
        images = found[labels[0]]
        fits = {label: _fit(label, folder.parts(images[0])) for label in labels}
        best, *others = sorted(labels, key=fits.__getitem__, reverse=True)
        if others and fits[others[0]] == fits[best]:
            place = At(best.file, f'{best.stated} and {others[0].stated}', images[0])
            folder.findings.fault(place, 'two entries fit only one image', 'Add the missing image, or remove its entry')
            continue
        for label in others:
            folder.note_no_image(label)
        _, size, shapes = joined[best]
        yield from (Sample(image, best.file, size, shapes, subset=best.subset) for image in found[best])


def _fit(label: Label, image: Sequence[str]) -> tuple[int, bool]:
    return shared_ending(label.path.parts[:-1], image[:-1]), label.path.name == image[-1]
