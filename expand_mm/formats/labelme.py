"""LabelMe: a JSON file for each image, with polygons, rectangles, circles and painted masks."""

from __future__ import annotations

import base64
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data import regions
from ..data.findings import At
from ..data.record import Sample, Shape, Size
from .folder import Folder
from .pairing import Label

NO_AREA = ('point', 'points', 'line', 'linestrip')


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    contents: dict[Label, tuple[Size, list[Shape]]] = {}
    for path in files:
        try:
            content = json.loads(path.read_bytes())
            size = int(float(content.get('imageWidth') or 0)), int(float(content.get('imageHeight') or 0))
            shapes = _shapes(content['shapes'], path, folder)
            # People rename both files, and leave the name inside as it was.
            name = None if folder.has_image_for(path) else str(content['imagePath'])
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            cause = f'no {error}' if isinstance(error, KeyError) else error
            folder.findings.fault(At(path, str(cause)), 'a LabelMe file cannot be read', 'Save it again from LabelMe')
            continue
        contents[Label(path, name)] = size, shapes
    for label, images in folder.images_of(list(contents)).items():
        yield from (Sample(image, label.file, *contents[label]) for image in images)


def _shapes(entries: Sequence[Mapping[str, Any]], path: Path, folder: Folder) -> list[Shape]:
    """Entries of one label and one group are the parts of one object."""
    objects: dict[object, list[Shape]] = {}
    for index, entry in enumerate(entries):
        if entry.get('shape_type') in NO_AREA:
            folder.findings.note(f'{path} ({entry["label"]})', regions.NO_AREA)
            continue
        part = _shape(entry)
        group = entry.get('group_id')
        objects.setdefault(index if group is None else (part.name, group), []).append(part)
    return [regions.joined(parts) for parts in objects.values()]


def _shape(entry: Mapping[str, Any]) -> Shape:
    name = '' if entry['label'] is None else str(entry['label']).strip()
    if not name:
        raise ValueError('a shape has no label')
    kind = entry.get('shape_type') or 'polygon'
    points = [(float(x), float(y)) for x, y in entry['points']]
    if kind == 'mask':
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(entry['mask']))).convert('L'))
        return regions.painted(name, int(points[0][0]), int(points[0][1]), pixels)
    if kind == 'circle':
        radius = math.dist(*points)
        points = regions.ellipse(points[0], (radius, radius))
    elif kind == 'rectangle' and len(points) == 2:
        points = regions.rectangle((*points[0], *points[1]))
    elif kind not in ('polygon', 'rectangle', 'rotation', 'oriented_rectangle'):
        raise ValueError(f'a shape is a {kind}')
    return regions.outlined(name, points)
