"""COCO's JSON files."""

from __future__ import annotations

import collections
import difflib
import json
import math
import os
from pathlib import Path
from typing import Any

from .files import Finder, check_size, same_name
from .findings import Findings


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
        findings.fault(f'{path} ({place}{cause})', 'a COCO file cannot be read', 'Mend it, or export it again')
        return None
    ids = [box.get('id') for box in content['annotations']]
    if not all(isinstance(each, int) and each for each in ids) or len(set(ids)) < len(ids):  # Id 0 never matches.
        for number, box in enumerate(content['annotations'], 1):
            box['id'] = number
    return content


def check(dataset: Any, findings: Findings) -> list[dict[str, Any]]:
    """Each image's path and labels, as mmdet's ``CocoDataset`` will read them."""
    path, classes = dataset.ann_file, list(dataset.metainfo['classes'])
    if (content := read_coco(path, findings)) is None:
        return []
    names = {entry['id']: entry['name'] for entry in content.get('categories', ())}
    used = collections.Counter(names.get(box.get('category_id')) for box in content['annotations'])
    _check_classes(path, classes, list(names.values()), used, findings)
    finder, unusable = Finder(), []
    samples: dict[Any, dict[str, Any]] = {}
    for entry in findings.progress(content.get('images', []), path):
        if entry['id'] in samples:
            findings.fault(f'{path} (id {entry["id"]})', 'two images share an id', 'Export the file again')
        image = finder.require(os.path.join(dataset.data_prefix['img'], entry['file_name']), path, findings)
        size = (entry['width'], entry['height'])
        if not all(size):
            findings.fault(f'{path} ({entry["file_name"]})', 'an image has no width or height', 'Add them')
        width, height = check_size(image, size, image, findings) if image else size
        samples[entry['id']] = {'img_path': image, 'width': width, 'height': height, 'instances': []}
    for box in content['annotations']:
        sample, place = samples.get(box.get('image_id')), f'{path} (annotation {box["id"]})'
        if sample is None or box.get('category_id') not in names or 'bbox' not in box:
            findings.fault(place, 'an annotation has no bbox, or an unknown image or category', 'Mend it, or remove it')
        elif names[box['category_id']] in classes:
            left, top, wide, high = box['bbox']
            if min(wide, high) < 1 or not (-wide < left < sample['width'] and -high < top < sample['height']):
                unusable.append(f'{sample["img_path"]} (annotation {box["id"]})')
            else:
                label = classes.index(names[box['category_id']])
                sample['instances'].append({'bbox_label': label, 'bbox': [left, top, left + wide, top + high]})
    findings.unusable_boxes(unusable, sum(used[name] for name in classes))
    return list(samples.values())


def _check_classes(path: str, classes: list[str], names: list[str], used: Any, findings: Findings) -> None:
    """mmdet numbers the classes in the file's order, whatever the config's is."""
    known = [name for name in names if name in classes]
    if known != classes[: len(known)] or not known:
        remedy = f'Name each class once, as the file spells and orders them: {", ".join(map(repr, names[:20]))}'
        findings.fault(path, "the config's classes are not the file's categories, in their order", remedy)
    for name in (name for name in names if name not in classes and used[name]):
        if name in findings.ignored_classes:
            continue
        if difflib.get_close_matches(same_name(name), list(map(same_name, classes)), cutoff=0.85):
            remedy = 'Merge it into that class, add it to the classes, or list it in ignore_classes'
            findings.fault(path, f'the category {name!r} is no class, but is spelt nearly as one', remedy)
        else:
            findings.note(f'{name!r} ({used[name]} boxes)', 'categories that are no class are left out')


def _identity(value: Any) -> Any:
    """``7``, ``7.0`` and ``'7'`` are one id."""
    return int(value) if isinstance(value, float) or (isinstance(value, str) and value.strip().isdecimal()) else value


def _tidy_image(entry: dict[str, Any]) -> None:
    entry.update({side: int(float(entry.get(side) or 0)) for side in ('width', 'height')}, id=_identity(entry['id']))
    if 'file_name' in entry:
        entry['file_name'] = entry['file_name'].strip().replace('\\', '/')


def _tidy_category(entry: dict[str, Any]) -> None:
    entry.update(id=_identity(entry['id']), name=str(entry['name']).strip())


def _tidy_box(entry: dict[str, Any]) -> None:
    entry.update({key: _identity(entry[key]) for key in ('id', 'image_id', 'category_id') if key in entry})
    entry['iscrowd'] = int(float(entry.get('iscrowd') or 0))
    if 'bbox' in entry:
        left, top, width, height = entry['bbox'] = [float(value) for value in entry['bbox']]
        if not math.isfinite(left + top + width + height):
            raise ValueError('the bbox is not finite')
        entry['area'] = float(entry.get('area') or width * height)
