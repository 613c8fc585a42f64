"""VOC's XML files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .files import Finder, check_size, read_list, same_name
from .findings import Findings

FLAGS = {'': 0, 'unspecified': 0, 'false': 0, 'no': 0, 'true': 1, 'yes': 1}


class Box(NamedTuple):
    name: str
    corners: list[int]  # counted from 0
    difficult: bool


def read_xml(path: str | Path, findings: Findings) -> tuple[tuple[int, int], list[Box]] | None:
    """The stated size, which may be zero, and the boxes."""
    try:
        root = ElementTree.fromstring(Path(path).read_bytes().lstrip())
        for element in root.iter():
            element.tag = element.tag.rpartition('}')[2].lower()
        if root.tag != 'annotation':
            raise ValueError(f'its root is <{root.tag}>, not <annotation>')
        size = _number(root, 'size/width', default=0), _number(root, 'size/height', default=0)
        return size, [_box(element) for element in root.findall('object')]
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        findings.fault(f'{path} ({error})', 'an XML file cannot be read', 'Mend it, or save it again from its tool')
        return None


def data_list(dataset: Any, findings: Findings) -> list[dict[str, Any]]:
    """What mmdet's ``XMLDataset`` reads from clean files."""
    classes = dataset.metainfo['classes']
    # A stock class's own names may be left out on purpose.
    ignored = {same_name(name) for name in [*findings.ignored_classes, *(dataset.METAINFO.get('classes') or ())]}
    images, files, samples, unusable, total = Finder(), Finder(('.xml',)), [], [], 0
    for name in findings.progress(read_list(dataset.ann_file, findings), dataset.ann_file):
        paths = (
            os.path.join(dataset.sub_data_root, folder, name) for folder in (dataset.img_subdir, dataset.ann_subdir)
        )
        image = images.require(f'{next(paths)}.jpg', dataset.ann_file, findings)
        path = files.require(f'{next(paths)}.xml', dataset.ann_file, findings)
        if not (image and path and (content := read_xml(path, findings))):
            continue
        (width, height), instances = check_size(image, content[0], path, findings), []
        for box in content[1]:
            label, (left, top, right, bottom) = label_of(box.name, classes), box.corners
            total += label is not None
            if label is None:
                if same_name(box.name) not in ignored:
                    remedy = f'Correct it, add it to the classes ({_some(classes)}), or list it in ignore_classes'
                    findings.fault(path, f'the name {box.name!r} is no class', remedy)
            elif min(right, width) <= max(left, 0) or min(bottom, height) <= max(top, 0):
                unusable.append(path)
            else:
                small = min(right - left, bottom - top) < (dataset.bbox_min_size or 0)
                instances.append({'ignore_flag': int(box.difficult or small), 'bbox': box.corners, 'bbox_label': label})
        sample = {'img_path': image, 'img_id': name, 'xml_path': path, 'height': height, 'width': width}
        samples.append({**sample, 'instances': instances})
    findings.unusable_boxes(unusable, total)
    return samples


def label_of(name: str, classes: Sequence[Any]) -> int | None:
    if name in classes:
        return classes.index(name)
    labels = [label for label, each in enumerate(classes) if same_name(each) == same_name(name)]
    return labels[0] if len(labels) == 1 else None


def _some(names: Iterable[Any]) -> str:
    names = list(map(str, names))
    return ', '.join(names[:10]) + ', ...' * (len(names) > 10)


def _box(element: ElementTree.Element) -> Box:
    name, flag = (element.findtext(tag, '').strip() for tag in ('name', 'difficult'))
    if not name:
        raise ValueError('an object has no name')
    corners = [_number(element, f'bndbox/{tag}') - 1 for tag in ('xmin', 'ymin', 'xmax', 'ymax')]
    return Box(name, corners, bool(FLAGS[flag.lower()] if flag.lower() in FLAGS else _number(element, 'difficult')))


def _number(element: ElementTree.Element, tag: str, default: int | None = None) -> int:
    text = element.findtext(tag, '').strip()
    try:
        return default if not text and default is not None else int(float(text))
    except (ValueError, OverflowError):
        raise ValueError(f'{tag} is {text!r}, not a number') from None
