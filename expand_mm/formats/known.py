"""What is known of each label format, and telling which ones a folder holds."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..data.record import Sample
from ..support.errors import ExpandError, advice
from . import coco, csv_boxes, cvat, labelme, masks, tables, voc, yolo
from .folder import Folder
from .unused import Reason


class Format(NamedTuple):
    title: str
    read: Callable[[Folder, Sequence[Path]], Iterator[Sample]]
    tasks: tuple[str, ...]  # what its labels can give, the usual one first
    holds_masks: bool = False  # whether its labels are pictures, and not objects
    numbers_classes: bool = False  # whether the names are in a file of their own
    is_layered: bool = False  # whether an object covers those listed before it


FORMATS = {
    'voc': Format('VOC XML', voc.read, ('boxes',)),
    'coco': Format('COCO JSON', coco.read, ('boxes', 'masks')),
    'yolo': Format('YOLO text', yolo.read, ('boxes', 'masks'), numbers_classes=True),
    'labelme': Format('LabelMe JSON', labelme.read, ('boxes', 'masks'), is_layered=True),
    'cvat': Format('CVAT XML', cvat.read, ('boxes', 'masks'), is_layered=True),
    'csv': Format('CSV boxes', csv_boxes.read, ('boxes',)),
    'masks': Format('masks', masks.read, ('masks',), holds_masks=True),
}
# Formats that are not read, by the endings of their files and by what those files start with.
FOREIGN_ENDINGS = {
    'TFRecord': ('.tfrecord', '.record'),
    'MATLAB': ('.mat',),
    'NumPy': ('.npy', '.npz'),
    'NIfTI': ('.nii', '.nii.gz'),
    'DICOM': ('.dcm',),
    'HDF5': ('.h5', '.hdf5'),
    'GeoJSON or Shapefile': ('.geojson', '.shp'),
    'Parquet': ('.parquet',),
}
FOREIGN_CONTENTS = {
    'Label Studio JSON': rb'"from_name"|"(rectangle|polygon|brush)labels"',
    'CreateML JSON': rb'"coordinates"\s*:\s*\{',
    'VGG Image Annotator': rb'shape_attributes',
    'Supervisely JSON': rb'"classTitle"',
    'Labelbox JSON': rb'"data_row"|"Labeled Data"',
    'Datumaro JSON': rb'"label_id"|"dm_format_version"',
    'Cityscapes polygon JSON': rb'"imgHeight"',
    'CSV without titles': rb'\A[^\n,]+\.(jpe?g|png),([^\n,]*,)?[\d.]+,[\d.]+,[\d.]+,[\d.]+',
    'CSV with unclear titles': rb'(?i)\A[^\n]*\b(x_?min|bbox|x\W+y)\b',
    'KITTI text': rb'\A[A-Za-z]\S*( -?[\d.]+){14}',
    'DOTA text': rb'(?m)^(-?[\d.]+ ){8}[A-Za-z]',
    'Keras YOLO text': rb'\A\S+\.(jpe?g|png) \d+,\d+,',
}
SNIFFED_BYTES = 2**16
BY_PATTERN = "name both by patterns, such as --images 'photos/*.jpg' --labels 'truth/*.png'"


class Found(NamedTuple):
    format: str
    files: list[Path]
    of_single_images: set[Path]  # the label files of any format that speak of one image, so are no lists


def find_labels(folder: Folder, wanted: str | None, task: str | None) -> Found:
    present = _files_by_format(folder)
    if not folder.images or not present or (wanted and wanted not in present):
        raise ExpandError(_explain_absence(folder, wanted, list(present)))
    name = wanted or _only_format(folder, present, task)
    if task not in (None, *FORMATS[name].tasks):
        raise ExpandError(
            f'{FORMATS[name].title} cannot give {task}. Pass {advice("--task", FORMATS[name].tasks[0])}, '
            'and a --model that fits or none'
        )
    for other, files in present.items():
        for path in files if other != name else ():
            folder.leave_out(path, Reason.OTHER_FORMAT, FORMATS[other].title)
    single = {path for kind in ('yolo', 'labelme') for path in present.get(kind, ())}
    return Found(name, present[name], single)


def _only_format(folder: Folder, present: dict[str, list[Path]], task: str | None) -> str:
    choices = [name for name in present if task in (None, *FORMATS[name].tasks)] or list(present)[:1]
    # Scripts derive a CSV file from other boxes, and YOLO's files from masks.
    derived = {'csv'} if {'voc', 'coco', 'yolo', 'labelme', 'cvat'}.intersection(choices) else set()
    if task == 'masks' and 'masks' in choices:
        derived.add('yolo')
    choices = [name for name in choices if name not in derived]
    if len(choices) > 1:
        options = [f'{advice("--format", name)} for {folder.name(present[name][0])}' for name in choices]
        raise ExpandError(f'{folder.root} has labels of several kinds. Pass {", or ".join(options)}')
    return choices[0]


def _files_by_format(folder: Folder) -> dict[str, list[Path]]:
    found = collections.defaultdict(list, masks=folder.masks)
    for path in folder.labels_ending('.xml'):
        found[_xml_format(path, folder)].append(path)
    for path in folder.labels_ending('.json'):
        found[_json_format(path, folder)].append(path)
    if found['labelme']:  # A save has failed, which the reader will say.
        found['labelme'] += found['empty']
    found['csv'] = list(filter(_holds_boxes, folder.labels_ending(*tables.ENDINGS)))
    texts = _yolo_files(folder)
    # A file of numbers that is named after no image may be anything, unless there is nothing else.
    if any(map(folder.has_image_for, texts)) or not any(found[name] for name in FORMATS):
        found['yolo'] = texts
    return {name: found[name] for name in FORMATS if found[name]}


def _holds_boxes(path: Path) -> bool:
    start = _start(path).replace(b'\0', b'').decode(errors='replace')  # The reader refuses what is not UTF-8.
    return tables.read_table(start.strip().splitlines()[: tables.TITLE_ROWS + 1], csv_boxes.columns_in) is not None


def _xml_format(path: Path, folder: Folder) -> str:
    start = _start(path).replace(b'\0', b'')  # Tags are ASCII, in UTF-16 too.
    root = re.search(rb'<(?:\w+:)?(annotations?)[\s>]', start, re.IGNORECASE)
    if root:
        return 'cvat' if root[1].lower() == b'annotations' else 'voc'
    return 'voc' if folder.has_image_for(path) else ''  # The reader says what is wrong with it.


def _json_format(path: Path, folder: Folder) -> str:
    keys = set(re.findall(rb'"(images|categories|shapes|imagePath)"', path.read_bytes().replace(b'\0', b'')))
    if {b'images', b'categories'} <= keys:
        return 'coco'
    if b'shapes' in keys and (b'imagePath' in keys or folder.has_image_for(path)):
        return 'labelme'
    if not path.stat().st_size and folder.has_image_for(path):
        return 'empty'
    return 'coco' if b'images' in keys and b'"file_name"' in _start(path) else ''


def _yolo_files(folder: Folder) -> list[Path]:
    """One good label shows what its folder holds, so a damaged or an empty one there is not passed over."""
    texts = folder.labels_ending('.txt')
    good = set(filter(_starts_as_yolo, texts))
    homes = {path.parent for path in good}

    def is_label(path: Path) -> bool:
        is_empty = not _start(path).strip()
        if folder.has_image_for(path):
            return path.parent in homes or is_empty
        return is_empty and path.parent in homes

    return [path for path in texts if path in good or is_label(path)] if good else []


def _starts_as_yolo(path: Path) -> bool:
    start = _start(path, 200).replace(b'\0', b'')
    return bool(re.search(rb'(?m)^\W*\d+([.,]0*)?([ \t]+[-+.,\deE]+){4,}[ \t\r]*$', start))


def _start(path: Path, length: int = SNIFFED_BYTES) -> bytes:
    with open(path, 'rb') as file:
        return file.read(length)


def _explain_absence(folder: Folder, wanted: str | None, present: list[str]) -> str:
    known = ', '.join(each.title for each in FORMATS.values())
    if present and folder.images:
        options = ' or '.join(advice('--format', name) for name in present)
        return f'{folder.root} has no {wanted} labels. Pass {options}'
    if foreign := _foreign(folder):
        title, path = foreign
        return f'{path} is in the {title} format, which init does not read. Export or convert it to one of: {known}'
    if archive := next((path for path in folder.files if path.suffix.lower() in ('.zip', '.tar', '.rar')), None):
        return f'{folder.root} has no labelled images, but the archive {archive.name}. Unpack it first'
    if not folder.images:
        narrowed = ' but those of --labels. Narrow that, or name the images with --images' if folder.masks else ''
        return f'{folder.root} has no images{narrowed}'
    if unknown := next(
        filter(folder.is_named_after_image, folder.labels_ending('.txt', '.json', '.csv', '.yaml')), None
    ):
        return f'{unknown} is in no format that init reads. Export or convert it to one of: {known}'
    return f'{folder.root} has no labels. It needs one of: {known}. If some of its pictures are masks, {BY_PATTERN}'


def _foreign(folder: Folder) -> tuple[str, Path] | None:
    for path in folder.label_files:
        for title, endings in FOREIGN_ENDINGS.items():
            if path.name.lower().endswith(endings):
                return title, path
        if path.suffix.lower() in ('.json', '.ndjson', '.jsonl', '.csv', '.txt'):
            start = _start(path)
            for title, pattern in FOREIGN_CONTENTS.items():
                if re.search(pattern, start):
                    return title, path
    return None
