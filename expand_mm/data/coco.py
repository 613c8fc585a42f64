"""COCO's JSON files."""

from __future__ import annotations

import collections
import difflib
import json
import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from . import regions
from .findings import At, Findings
from .paths import Finder, same_name
from .record import Sample, Shape, Size


def read_coco(path: str | Path, findings: Findings) -> dict[str, Any] | None:
    """The file's content as pycocotools needs it: numbers as numbers, and with what tools often leave out."""
    place = ''
    try:
        content = {'info': {}, 'annotations': [], **json.loads(Path(path).read_bytes())}
        for kind, tidy in (('images', _tidy_image), ('categories', _tidy_category), ('annotations', _tidy_box)):
            for index, entry in enumerate(content.get(kind, ())):
                place = f'{kind}[{index}]: '
                tidy(entry)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f'no {error}' if isinstance(error, KeyError) else error
        findings.fault(At(Path(path), f'{place}{cause}'), 'a COCO file cannot be read', 'Mend it, or export it again')
        return None
    ids = [box.get('id') for box in content['annotations']]
    if not all(isinstance(each, int) and each for each in ids) or len(set(ids)) < len(ids):  # Id 0 never matches.
        for number, box in enumerate(content['annotations'], 1):
            box['id'] = number
    return content


def entries_in(path: Path, content: Mapping[str, Any], findings: Findings) -> list[tuple[str, Size, list[Shape]]]:
    """Each image's file name, stated size and objects."""
    names = {category['id']: category['name'] for category in content.get('categories', ())}
    entries: dict[Any, tuple[str, Size, list[Shape]]] = {}
    for image in content.get('images', ()):
        if image['id'] in entries:
            findings.fault(At(path, f'id {image["id"]}'), 'two images share an id', 'Export the file again')
        entries[image['id']] = image.get('file_name', ''), (image['width'], image['height']), []
    for annotation in content['annotations']:
        entry = entries.get(annotation.get('image_id'))
        if entry is None or annotation.get('category_id') not in names or 'bbox' not in annotation:
            cause = 'an annotation has no bbox, or an unknown image or category'
            findings.fault(At(path, f'annotation {annotation["id"]}'), cause, 'Mend it, or remove it')
        else:
            entry[2].append(_shape(annotation, names[annotation['category_id']]))
    return list(entries.values())


def samples_of(dataset: Any, findings: Findings, ignored: Collection[str]) -> list[Sample]:
    """The samples that mmdet's ``CocoDataset`` will read."""
    path = Path(dataset.ann_file)
    classes = list(dataset.metainfo['classes'])
    content = read_coco(path, findings)
    if content is None:
        return []
    entries = entries_in(path, content, findings)
    used = collections.Counter(shape.name for _, _, shapes in entries for shape in shapes)
    _check_order(path, classes, [category['name'] for category in content.get('categories', ())], findings)
    for name in sorted(used.keys() - {*classes, *ignored}):
        _report_left_out(path, name, used[name], classes, findings)
    finder = Finder()
    samples = []
    for name, size, shapes in entries:
        if not all(size):
            findings.fault(f'{path} ({name})', 'an image has no width or height', 'Add them')
        if image := finder.require(os.path.join(dataset.data_prefix['img'], name), path, findings):
            samples.append(Sample(Path(image), path, size, [shape for shape in shapes if shape.name in classes]))
    return samples


def _shape(annotation: Mapping[str, Any], name: str) -> Shape:
    left, top, width, height = annotation['bbox']
    outline = annotation.get('segmentation')
    region = None
    if isinstance(outline, Mapping):
        region = regions.run_lengths(outline)
    elif isinstance(outline, list) and any(outline):
        region = regions.polygons(outline if isinstance(outline[0], list) else [outline])
    box = left, top, left + width, top + height
    turn = regions.degrees_in(attributes_of(annotation).get('rotation'))
    return Shape(name, box, region, bool(annotation.get('ignore')), bool(annotation['iscrowd']), turn)


def attributes_of(annotation: Mapping[str, Any]) -> Mapping[str, object]:
    """What CVAT adds to COCO's own fields."""
    attributes = annotation.get('attributes')
    return attributes if isinstance(attributes, Mapping) else {}


def _check_order(path: Path, classes: list[str], names: list[str], findings: Findings) -> None:
    """mmdet numbers the classes in the file's order, whatever the config's is."""
    known = [name for name in names if name in classes]
    if known != classes[: len(known)] or not known:
        remedy = f'Name each class once, as the file spells and orders them: {", ".join(map(repr, names[:20]))}'
        findings.fault(path, "the config's classes are not the file's categories, in their order", remedy)


def _report_left_out(path: Path, name: str, boxes: int, classes: list[str], findings: Findings) -> None:
    if difflib.get_close_matches(same_name(name), list(map(same_name, classes)), cutoff=0.85):
        remedy = 'Merge it into that class, add it to the classes, or list it in ignore_classes'
        findings.fault(path, f'the category {name!r} is no class, but is spelt nearly as one', remedy)
    else:
        findings.note(f'{name!r} ({boxes} boxes)', 'categories that are no class are left out')


def _identity(value: Any) -> Any:
    """``7``, ``7.0`` and ``'7'`` are one id."""
    return int(value) if isinstance(value, float) or (isinstance(value, str) and value.strip().isdecimal()) else value


def _tidy_image(entry: dict[str, Any]) -> None:
    entry.update({side: int(float(entry.get(side) or 0)) for side in ('width', 'height')}, id=_identity(entry['id']))
    if 'file_name' in entry:
        entry['file_name'] = entry['file_name'].strip().replace('\\', '/')


def _tidy_category(entry: dict[str, Any]) -> None:
    name = '' if entry['name'] is None else str(entry['name']).strip()
    if not name:
        raise ValueError('a category has no name')
    entry.update(id=_identity(entry['id']), name=name)


def _tidy_box(entry: dict[str, Any]) -> None:
    entry.update({key: _identity(entry[key]) for key in ('id', 'image_id', 'category_id') if key in entry})
    entry['iscrowd'] = int(float(entry.get('iscrowd') or 0))
    if not entry.get('bbox') and isinstance(entry.get('segmentation'), list) and any(entry['segmentation']):
        xs, ys = ([x for outline in entry['segmentation'] for x in outline[axis::2]] for axis in (0, 1))
        entry['bbox'] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    if 'bbox' in entry:
        left, top, width, height = entry['bbox'] = [float(value) for value in entry['bbox']]
        if not math.isfinite(left + top + width + height):
            raise ValueError('the bbox is not finite')
        entry['area'] = float(entry.get('area') or width * height)
