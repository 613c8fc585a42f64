"""What the labels say: the classes, and the sizes of images and boxes."""

from __future__ import annotations

import collections
import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..data.files import check_size, same_name
from ..data.masks import IGNORED, Value, as_value, read_mask
from ..data.voc import read_xml
from ..errors import ExpandError
from .layouts import Folder, Sample

CLASS_FILES = ('classes.txt', 'class_names.txt', 'labels.txt')
# A name counts as a slip if a name that is spelt nearly alike is this many times as common.
SLIP_RATIO = 10


@dataclass
class Labels:
    classes: list[str]
    sizes: list[tuple[int, int]]
    label_of: dict[str, int] = field(default_factory=dict)  # every spelling
    boxes: list[tuple[int, float, float]] = field(default_factory=list)  # label, and sides as shares of the image's
    left_out: list[str] = field(default_factory=list)
    mapping: dict[str, list[Value]] | None = None  # the arguments of `MaskValues`, if the masks need it


def read_boxes(samples: Sequence[Sample], folder: Folder, wanted: Sequence[str] | None) -> Labels:
    findings, sizes, boxes = folder.findings, [], []
    files, in_coco = collections.defaultdict(list), _coco_boxes(folder)
    for sample in findings.progress(samples, folder.root):
        if entry := sample.entry:
            stated, found = (entry['width'], entry['height']), in_coco.pop((sample.label, entry['id']), [])
        else:
            stated, objects = read_xml(sample.label, findings) or ((0, 0), [])
            found = [(name, right - left, bottom - top) for name, (left, top, right, bottom), _ in objects]
        sizes.append(size := check_size(str(sample.image), stated, sample.label, findings))
        if entry:
            entry['width'], entry['height'] = size
        for name, width, height in found:
            files[name].append(sample.label)
            boxes.append((name, width / max(size[0], 1), height / max(size[1], 1)))
    counts = collections.Counter(name for name, _, _ in boxes)
    spelling: dict[str, str] = {}  # the commonest one of each name
    for name in [*(wanted or ()), *(name for name, _ in counts.most_common())]:
        spelling.setdefault(same_name(name), name)
    classes = list(dict.fromkeys(spelling[same_name(n)] for n in wanted or sorted(counts, key=same_name)))
    for name in set(classes).difference(spelling[same_name(name)] for name in counts):
        findings.fault(name, '--classes names a class that no label has', f'Choose from {", ".join(sorted(counts))}')
    for name in () if wanted else classes:
        common = [other for other in classes if counts[other] >= SLIP_RATIO * counts[name]]
        for other in difflib.get_close_matches(name, common, 1, 0.8):
            for path in files[name] if not any(map(str.isdigit, name + other)) else ():
                findings.fault(path, f'{name!r} looks like a slip for {other!r}', 'Correct it, or give --classes')
    if not boxes:
        findings.fault(folder.root, 'the labels hold no boxes', 'Label some objects')
    label_of = {name: label for label, name in enumerate(classes)}
    label_of |= {name: label_of[usual] for name in counts if (usual := spelling[same_name(name)]) in label_of}
    kept = [
        (label_of[name], width, height) for name, width, height in boxes if name in label_of and min(width, height) > 0
    ]
    return Labels(classes, sizes, label_of, kept, sorted(counts.keys() - label_of))


def read_masks(samples: Sequence[Sample], folder: Folder, names: Sequence[str] | None, ignore: Sequence[Any]) -> Labels:
    findings = folder.findings
    masks = [mask for sample in findings.progress(samples, folder.root) if (mask := read_mask(sample.label, findings))]
    findings.raise_faults()
    ignored = [as_value(value) for value in ignore]
    values: list[Any] = sorted({value for found, _, _ in masks for value in found}.difference(ignored), key=_order)
    numbers = [value for value in values if value != IGNORED]
    # Labels count up from about zero, and leave 255 for pixels to ignore. Greys such as 0 and 255 do not.
    counted = len(numbers) > 1 and all(isinstance(v, int) for v in numbers) and numbers[-1] < 2 * len(numbers) + 8
    if counted and IGNORED in values:
        values, ignored = numbers, [*ignored, IGNORED]
    if not 2 <= len(values) < IGNORED:
        raise ExpandError(f'the masks hold {len(values)} values, and each class needs one: there can be 2 to 254')
    for path in (path for path in folder.files if path.name.lower() in CLASS_FILES and not names):
        names = [line.strip() for line in path.read_text('utf-8-sig', 'replace').splitlines() if line.strip()]
    if names and counted and len(values) < len(names) > values[-1]:
        values = [value for value in range(len(names)) if value not in ignored]  # Some classes never appear.
        names = [names[value] for value in values]
    if names and len(names) != len(values):
        raise ExpandError(
            f'there are {len(names)} class names for the {len(values)} mask values {values}. '
            'Give a name for each with --classes, and values of no class with --ignore'
        )
    as_stored = values == list(range(len(values))) and set(ignored) <= {IGNORED} and all(mask[2] for mask in masks)
    unclear = values == [0, 1] and IGNORED in ignored and IGNORED not in ignore
    if unclear and not any({1, IGNORED} <= mask[0] for mask in masks):
        raise ExpandError('some masks mark the class as 1 and others as 255. Save all alike, or pass --ignore 255')
    classes = list(names or ['class_' + '_'.join(map(str, _order(value)[1])) for value in values])
    return Labels(
        classes, [mask[1] for mask in masks], mapping=None if as_stored else {'values': values, 'ignore': ignored}
    )


def _order(value: Value) -> tuple[bool, tuple[int, ...]]:
    return isinstance(value, tuple), value if isinstance(value, tuple) else (value,)


def _coco_boxes(folder: Folder) -> dict[tuple[Any, Any], list[tuple[str, float, float]]]:
    boxes = collections.defaultdict(list)
    for path, content in folder.contents.items():
        names = {category['id']: category['name'] for category in content.get('categories', ())}
        images = {entry['id'] for entry in content.get('images', ())}
        for box in content.get('annotations', ()):
            if box.get('category_id') in names and box.get('image_id') in images and 'bbox' in box:
                boxes[path, box['image_id']].append((names[box['category_id']], *box['bbox'][2:]))
            else:
                cause = 'an annotation has no bbox, or an unknown image or category'
                folder.findings.fault(f'{path} (annotation {box["id"]})', cause, 'Mend it, or remove it')
    return boxes
