"""PASCAL VOC: an XML file for each image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.record import Sample
from ..data.voc import read_xml
from .folder import Folder
from .pairing import Label


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    for label, images in folder.images_of(list(map(Label, files))).items():
        if content := read_xml(label.file, folder.findings):
            size, shapes = content
            yield from (Sample(image, label.file, size, shapes) for image in images)
