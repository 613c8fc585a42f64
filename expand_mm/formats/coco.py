"""COCO: a JSON file for many images, with boxes and perhaps their outlines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.coco import attributes_of, entries_in, read_coco
from ..data.findings import At
from ..data.record import Sample
from .entries import Entry, samples_of
from .folder import Folder
from .pairing import Label
from .unused import Reason

# COCO's own download has these beside its boxes, for the same images.
OTHER_TASKS = ('keypoints', 'panoptic', 'stuff', 'image_info')


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    of_objects = [path for path in files if not any(task in path.name for task in OTHER_TASKS)] or files
    for path in files:
        if path in of_objects:
            yield from _read_file(folder, path)
        else:
            folder.leave_out(path, Reason.OTHER_FORMAT)


def _read_file(folder: Folder, path: Path) -> Iterator[Sample]:
    content = read_coco(path, folder.findings)
    if content is None:
        return
    folder.declared[path] = [category['name'] for category in content.get('categories', ())]
    known = {image['id'] for image in content.get('images', ())}
    annotations = []
    for annotation in content['annotations']:
        # CVAT writes each mask of its brush, and of SAM, as a crowd. Its own attributes give it away.
        if 'occluded' in attributes_of(annotation) and isinstance(annotation.get('segmentation'), dict):
            annotation['iscrowd'] = 0
        if annotation.get('image_id') in known:
            annotations.append(annotation)
        else:
            folder.findings.note(At(path, f'annotation {annotation["id"]}'), 'annotations of no image are left out')
    found = entries_in(path, {**content, 'annotations': annotations}, folder.findings)
    yield from samples_of([Entry(Label(path, name, path.stem), size, shapes) for name, size, shapes in found], folder)
