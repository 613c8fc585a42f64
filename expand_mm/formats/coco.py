"""COCO: a JSON file for many images, with boxes and perhaps their outlines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.coco import entries_in, read_coco
from ..data.record import Sample
from .folder import Folder

# COCO's own download has these beside its boxes, for the same images.
OTHER_TASKS = ('keypoints', 'panoptic', 'stuff', 'image_info')


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    of_objects = [path for path in files if not any(task in path.name for task in OTHER_TASKS)]
    for path in of_objects or files:
        yield from _read_file(folder, path)


def _read_file(folder: Folder, path: Path) -> Iterator[Sample]:
    content = read_coco(path, folder.findings)
    if content is None:
        return
    samples: dict[Path, Sample] = {}
    called: dict[Path, str] = {}
    for name, size, shapes in entries_in(path, content, folder.findings):
        image = folder.image_for(path, name or '?')
        if image is None:
            continue
        if called.setdefault(image, name) != name:
            remedy = 'Add the missing image, or remove its entry'
            folder.findings.fault(f'{path} ({called[image]} and {name})', 'two entries fit only one image', remedy)
        elif image in samples:  # Two labelling passes were joined in one file.
            samples[image].shapes += [shape for shape in shapes if shape not in samples[image].shapes]
        else:
            samples[image] = Sample(image, path, size, shapes, subset=path.stem)
    yield from samples.values()
