"""PASCAL VOC: an XML file for each image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.record import Sample
from ..data.voc import read_xml
from .folder import Folder


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    for path in files:
        image = folder.image_for(path)
        if image and (content := read_xml(path, folder.findings)):
            yield Sample(image, path, *content)
