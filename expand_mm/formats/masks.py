"""Masks: a picture for each image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.record import Sample
from .folder import Folder


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    for path in _of_classes(files):
        if image := folder.image_for(path):
            yield Sample(image, path, is_mask=True)


def _of_classes(files: Sequence[Path]) -> Sequence[Path]:
    """Cityscapes, VOC and CVAT keep other pictures of the same labels beside the masks of the classes."""
    for mark in ('_gtFine_labelTrainIds', '_gtFine_labelIds'):
        if marked := [path for path in files if path.stem.endswith(mark)]:
            return marked
    of_classes = [path for path in files if not any(part.startswith('SegmentationObject') for part in path.parts)]
    return of_classes or files
