"""VOC's XML files, and mmdet's ``XMLDataset`` on them."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .findings import At, Findings
from .paths import Finder, image_size, read_list, same_name
from .record import Sample, Shape, Size
from .regions import degrees_in
from .validation import drop_unusable_shapes

FLAGS = {'': False, 'unspecified': False, 'false': False, 'no': False, 'true': True, 'yes': True}
NAMED_CLASSES = 10


def parse_xml(path: str | Path) -> ElementTree.Element:
    """The file's root, with all tags in lower case and out of their namespaces."""
    root = ElementTree.fromstring(Path(path).read_bytes().lstrip())
    for element in root.iter():
        element.tag = element.tag.rpartition('}')[2].lower()
    return root


def read_xml(path: str | Path, findings: Findings) -> tuple[Size, list[Shape]] | None:
    """The stated size, which may be zero, and the boxes."""
    try:
        root = parse_xml(path)
        if root.tag != 'annotation':
            raise ValueError(f'its root is <{root.tag}>, not <annotation>')
        size = _number(root, 'size/width', default=0), _number(root, 'size/height', default=0)
        objects = root.findall('object')
        shapes = [_shape(element) for element in objects if _is_drawn(element)]
        if len(shapes) < len(objects):
            findings.note(path, 'objects with no box are left out, and their images stay')
        return size, shapes
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        findings.fault(
            At(Path(path), str(error)), 'an XML file cannot be read', 'Mend it, or save it again from its tool'
        )
        return None


def samples_of(dataset: Any, findings: Findings, ignored: Collection[str]) -> list[Sample]:
    """The data set's samples, under the config's class names. Any other name that is not ``ignored`` is a fault."""
    classes = dataset.metainfo['classes']
    # A stock class's own names may be left out on purpose.
    left_out = {same_name(name) for name in [*ignored, *(dataset.METAINFO.get('classes') or ())]}
    samples = list(_read_listed(dataset, findings))
    for _, sample in samples:
        for name in _keep_classes(sample, classes):
            if same_name(name) not in left_out:
                some = ', '.join(map(str, classes[:NAMED_CLASSES])) + (', ...' if classes[NAMED_CLASSES:] else '')
                remedy = f'Correct it, add it to the classes ({some}), or list it in ignore_classes'
                findings.fault(sample.source, f'the name {name!r} is no class', remedy)
    return [sample for _, sample in samples]


def data_list(dataset: Any, findings: Findings) -> list[dict[str, Any]]:
    """What mmdet's ``XMLDataset`` reads from clean files."""
    classes = dataset.metainfo['classes']
    samples = _read_listed(dataset, findings)
    for _, sample in samples:
        _keep_classes(sample, classes)
        if not all(sample.size):
            sample.size = image_size(sample.image, findings) or sample.size
    drop_unusable_shapes([sample for _, sample in samples], findings)
    return [
        {
            'img_path': str(sample.image),
            'img_id': name,
            'xml_path': str(sample.source),
            'height': sample.size[1],
            'width': sample.size[0],
            'instances': [_instance(shape, classes, dataset.bbox_min_size or 0) for shape in sample.shapes],
        }
        for name, sample in samples
    ]


def _read_listed(dataset: Any, findings: Findings) -> list[tuple[str, Sample]]:
    images = Finder()
    labels = Finder(('.xml',))
    samples = []
    for name in read_list(dataset.ann_file, findings):
        image_path = os.path.join(dataset.sub_data_root, dataset.img_subdir, f'{name}.jpg')
        label_path = os.path.join(dataset.sub_data_root, dataset.ann_subdir, f'{name}.xml')
        image = images.require(image_path, dataset.ann_file, findings)
        label = labels.require(label_path, dataset.ann_file, findings)
        if image and label and (content := read_xml(label, findings)):
            samples.append((name, Sample(Path(image), Path(label), *content)))
    return samples


def _keep_classes(sample: Sample, classes: Sequence[Any]) -> list[str]:
    """Give each box its class's own spelling. Remove the boxes of no class, and return their names."""
    kept = []
    unknown = []
    for shape in sample.shapes:
        if shape.name in classes:
            kept.append(shape)
            continue
        alike = [each for each in classes if same_name(each) == same_name(shape.name)]
        if len(alike) == 1:
            kept.append(dataclasses.replace(shape, name=alike[0]))
        else:
            unknown.append(shape.name)
    sample.shapes = kept
    return unknown


def _instance(shape: Shape, classes: Sequence[Any], least_side: int) -> dict[str, Any]:
    left, top, right, bottom = shape.box
    ignored = shape.difficult or min(right - left, bottom - top) < least_side
    return {'ignore_flag': int(ignored), 'bbox': list(shape.box), 'bbox_label': classes.index(shape.name)}


def _is_drawn(element: ElementTree.Element) -> bool:
    """Tools write an object with no place into the file of an image that shows nothing."""
    places = [child for child in element if len(child) and child.tag not in ('attributes', 'actions')]
    return any(''.join(place.itertext()).strip() for place in places)


def _shape(element: ElementTree.Element) -> Shape:
    name = element.findtext('name', '').strip()
    if not name:
        raise ValueError('an object has no name')
    # VOC counts pixels from 1.
    left, top, right, bottom = (_number(element, f'bndbox/{tag}') - 1 for tag in ('xmin', 'ymin', 'xmax', 'ymax'))
    difficult = FLAGS.get(element.findtext('difficult', '').strip().lower())
    if difficult is None:
        difficult = bool(_number(element, 'difficult'))
    turn = degrees_in(element.findtext("attributes/attribute[name='rotation']/value"))
    return Shape(name, (left, top, right, bottom), difficult=difficult, turn=turn)


def _number(element: ElementTree.Element, tag: str, default: int | None = None) -> int:
    text = element.findtext(tag, '').strip()
    if not text and default is not None:
        return default
    try:
        return int(float(text))
    except (ValueError, OverflowError):
        raise ValueError(f'{tag} is {text!r}, not a number') from None
