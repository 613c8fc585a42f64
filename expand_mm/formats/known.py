"""What is known of each label format, and telling which ones a folder holds."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..data.record import Sample
from ..support.errors import ExpandError
from . import coco, cvat, labelme, masks, voc, yolo
from .folder import Folder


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
    'CSV box': rb'(?i)\A[^\n]*\bx_?min\b',
    'KITTI text': rb'\A[A-Za-z]\S*( -?[\d.]+){14}',
    'DOTA text': rb'(?m)^(-?[\d.]+ ){8}[A-Za-z]',
    'Keras YOLO text': rb'\A\S+\.(jpe?g|png) \d+,\d+,',
}
SNIFFED_BYTES = 2**16


def find_labels(folder: Folder, wanted: str | None, task: str | None) -> tuple[str, list[Path]]:
    """The format to read, and its files."""
    present = _files_by_format(folder)
    if not folder.images or not present or (wanted and wanted not in present):
        raise ExpandError(_explain_absence(folder, wanted, list(present)))
    choices = [wanted] if wanted else [name for name in present if task in (None, *FORMATS[name].tasks)]
    if task == 'masks' and 'masks' in choices and not wanted:
        choices = [name for name in choices if name != 'yolo']  # Those are boxes that were derived from the masks.
    if len(choices) > 1:
        raise ExpandError(f'{folder.root} has labels of several kinds. Choose with --format {" or ".join(choices)}')
    name = choices[0] if choices else next(iter(present))
    if task not in (None, *FORMATS[name].tasks):
        raise ExpandError(f'{FORMATS[name].title} cannot give {task}. Leave out --task, or choose a --model that fits')
    return name, present[name]


def _files_by_format(folder: Folder) -> dict[str, list[Path]]:
    found = collections.defaultdict(list, masks=folder.masks)
    for path in folder.labels_ending('.xml'):
        found[_xml_format(path, folder)].append(path)
    for path in folder.labels_ending('.json'):
        found[_json_format(path, folder)].append(path)
    if found['labelme']:  # A save has failed, which the reader will say.
        found['labelme'] += found['empty']
    found['yolo'] = _yolo_files(folder)
    return {name: found[name] for name in FORMATS if found[name]}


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
    """One good label shows what its folder holds, so a damaged or orphaned one there is not passed over."""
    texts = folder.labels_ending('.txt')
    of_images = [path for path in texts if folder.has_image_for(path)]
    homes = set()
    for path in of_images:
        if path.parent not in homes and _starts_as_yolo(path):
            homes.add(path.parent)
    labels = [path for path in of_images if path.parent in homes or not _start(path).strip()]
    orphans = [path for path in texts if path.parent in homes and not folder.has_image_for(path)]
    return [*labels, *filter(_starts_as_yolo, orphans)] if homes else []


def _starts_as_yolo(path: Path) -> bool:
    start = _start(path, 200).replace(b'\0', b'')
    return bool(re.search(rb'(?m)^\W*\d+([.,]0*)?([ \t]+[-+.,\deE]+){4,}[ \t\r]*$', start))


def _start(path: Path, length: int = SNIFFED_BYTES) -> bytes:
    with open(path, 'rb') as file:
        return file.read(length)


def _explain_absence(folder: Folder, wanted: str | None, present: list[str]) -> str:
    known = ', '.join(each.title for each in FORMATS.values())
    if present and folder.images:
        return f'{folder.root} has no {wanted} labels. Choose with --format {" or ".join(present)}'
    if foreign := _foreign(folder):
        title, path = foreign
        return f'{path} is in the {title} format, which init does not read. Export or convert it to one of: {known}'
    if archive := next((path for path in folder.files if path.suffix.lower() in ('.zip', '.tar', '.rar')), None):
        return f'{folder.root} has no labelled images, but the archive {archive.name}. Unpack it first'
    if not folder.images:
        return f'{folder.root} has no images'
    return f'{folder.root} has no labels. It needs one of: {known}. If masks lie in a subfolder, name it with --labels'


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
