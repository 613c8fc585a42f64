"""CVAT for images 1.1: an XML file for many images, with boxes, polygons, ellipses and painted masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from ..data import regions
from ..data.findings import At
from ..data.record import Sample, Shape
from ..data.voc import parse_xml
from .entries import Entry, samples_of
from .folder import Folder
from .pairing import Label

NO_AREA = ('points', 'polyline', 'skeleton')


def read(folder: Folder, files: Sequence[Path]) -> Iterator[Sample]:
    for path in files:
        try:
            yield from _read_file(folder, path)
        except (OSError, ValueError, LookupError, OverflowError, ParseError) as error:
            cause = f'no {error}' if isinstance(error, KeyError) else error
            remedy = 'Export it again as "CVAT for images"'
            folder.findings.fault(At(path, str(cause)), 'a CVAT file cannot be read', remedy)


def _read_file(folder: Folder, path: Path) -> Iterator[Sample]:
    root = parse_xml(path)
    if root.find('track') is not None:
        raise ValueError('it has tracks, as "CVAT for video" does')
    folder.declared[path] = [(name.text or '').strip() for name in root.findall('meta//labels/label/name')]
    entries = []
    for element in root.findall('image'):
        name = element.attrib['name']
        subset = element.get('subset')
        width, height = map(int, _numbers(element, 'width', 'height'))
        shapes = []
        for child in sorted(element, key=lambda child: float(child.get('z_order', 0))):
            if child.tag in NO_AREA:
                folder.findings.note(f'{path} ({name})', regions.NO_AREA)
            elif child.tag != 'tag':  # That labels the whole image.
                shapes.append(_shape(child))
        label = Label(path, f'{subset}/{name}' if subset else name, subset or path.stem)
        entries.append(Entry(label, (width, height), shapes))
    yield from samples_of(entries, folder)


def _shape(element: Element) -> Shape:
    name = element.attrib['label'].strip()
    degrees = float(element.get('rotation', 0))
    if element.tag == 'mask':
        left, top, width, height = map(int, _numbers(element, 'left', 'top', 'width', 'height'))
        runs = [int(run) for run in element.attrib['rle'].split(',')]
        return regions.painted(name, left, top, regions.from_runs(runs, height, width))
    if element.tag == 'box':
        left_x, top_y, right_x, bottom_y = _numbers(element, 'xtl', 'ytl', 'xbr', 'ybr')
        points = regions.rectangle((left_x, top_y, right_x, bottom_y), degrees)
    elif element.tag == 'ellipse':
        x, y, across, down = _numbers(element, 'cx', 'cy', 'rx', 'ry')
        points = regions.ellipse((x, y), (across, down), degrees)
    elif element.tag == 'polygon':
        pairs = (pair.split(',') for pair in element.attrib['points'].split(';'))
        points = [(float(x), float(y)) for x, y in pairs]
    else:
        raise ValueError(f'a shape is a {element.tag}')
    return regions.outlined(name, points)


def _numbers(element: Element, *names: str) -> list[float]:
    return [float(element.attrib[name]) for name in names]
