"""Masks: a picture for each image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.record import Sample
from .folder import Folder
from .pairing import Label
from .unused import Reason


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    of_classes = _of_classes(files)
    for path in set(files).difference(of_classes):
        folder.leave_out(path, Reason.OTHER_FORMAT)
    for label, images in folder.images_of(list(map(Label, of_classes))).items():
        yield from (Sample(image, label.file, is_mask=True) for image in images)


def _of_classes(files: Sequence[Path]) -> Sequence[Path]:
    """Cityscapes, VOC and CVAT keep other pictures of the same labels beside the masks of the classes."""
    for mark in ('_gtFine_labelTrainIds', '_gtFine_labelIds'):
        if marked := [path for path in files if path.stem.endswith(mark)]:
            return marked
    of_classes = [path for path in files if not any(part.startswith('SegmentationObject') for part in path.parts)]
    return of_classes or files
