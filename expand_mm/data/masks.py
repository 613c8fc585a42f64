"""The masks of a config, as mmseg's ``BaseSegDataset`` and ``LoadAnnotations`` read them."""

from __future__ import annotations

import collections
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS
from PIL import Image

from ..images.masks import IGNORED, Value, as_value, codes_in, labels_of
from ..support.configs import type_name
from ..support.errors import ExpandError
from .findings import Findings
from .mask_facts import MaskFacts, inspect_masks
from .paths import IMAGE_ENDINGS, Finder, read_list, walk
from .record import Sample
from .validation import validate_mask_shape


@TRANSFORMS.register_module()
class MaskValues:
    """Turns a mask's greys or colours into labels. It goes right after ``LoadAnnotations``.

    Args:
        values: Each class's value, such as ``[0, 255]``, or ``[(0, 0, 0), (128, 0, 0)]`` in red, green and blue.
        ignore: Values that belong to no class, and get the label 255.
    """

    def __init__(self, values: Sequence[Any], ignore: Sequence[Any] = ()) -> None:
        self.labels = {as_value(value): IGNORED for value in ignore}
        self.labels.update((as_value(value), label) for label, value in enumerate(values))

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        if 'gt_seg_map' in sample:
            with Image.open(sample['seg_map_path']) as image:
                labels = labels_of(codes_in(image, by_colour=False), self.labels, rest=-1)
            if labels.min() < 0:
                raise ExpandError(f'{sample["seg_map_path"]} has a value that MaskValues does not list')
            sample['gt_seg_map'] = labels.astype(np.uint8)
        return sample


def data_list(dataset: Any, findings: Findings) -> list[dict[str, Any]]:
    """What mmseg's ``BaseSegDataset`` reads from clean files."""
    folder = dataset.data_prefix['img_path']
    mask_folder = dataset.data_prefix.get('seg_map_path')
    mark, ending = _split_suffix(dataset.img_suffix)
    images = Finder()
    masks = Finder()
    samples = []
    if source := ('' if os.path.isdir(dataset.ann_file) else dataset.ann_file):
        names = read_list(source, findings, keep_endings=not dataset.img_suffix)
    else:
        source = folder
        files = [str(path.relative_to(folder)) for path in walk(folder)]
        names = [file.removesuffix(dataset.img_suffix) for file in files if file.endswith(dataset.img_suffix)]
        # An image under another ending counts too, if it has a mask and is not itself one.
        others = (os.path.splitext(file)[0] for file in files if file.lower().endswith(IMAGE_ENDINGS))
        extra = {stem.removesuffix(mark) for stem in others if stem.endswith(mark)}.difference(names)
        if mask_folder is not None and os.path.realpath(mask_folder) != os.path.realpath(folder):
            names += [name for name in extra if masks.find(os.path.join(mask_folder, name + dataset.seg_map_suffix))]
        names.sort(key=lambda name: name + dataset.img_suffix)
    for name in names:
        sample: dict[str, Any] = {
            'img_path': images.require(os.path.join(folder, name + mark + ending), source, findings)
        }
        if mask_folder is not None:
            path = os.path.join(mask_folder, name + dataset.seg_map_suffix)
            sample['seg_map_path'] = masks.find(path) or path  # A test split may have no masks.
        samples.append({**sample, 'label_map': dataset.label_map, 'reduce_zero_label': dataset.reduce_zero_label})
    return [{**sample, 'seg_fields': []} for sample in samples if sample['img_path']]


def is_checkable(dataset: Any, pipeline: Sequence[Mapping[str, Any]]) -> bool:
    """A transform of the user's own may give the values another meaning."""
    modules = [type(step).__module__ for step in dataset.pipeline.transforms]
    is_stock = all(module.startswith(('mmcv.', 'mmseg.', 'expand_mm.')) for module in modules)
    return is_stock and 'LoadAnnotations' in map(type_name, pipeline)


def samples_of(dataset: Any, findings: Findings) -> list[Sample]:
    samples = []
    for entry in data_list(dataset, findings):
        if os.path.isfile(entry['seg_map_path']):
            samples.append(Sample(Path(entry['img_path']), Path(entry['seg_map_path']), is_mask=True))
        else:
            findings.fault(entry['seg_map_path'], 'an image has no mask', 'Add the mask, or remove the image')
    return samples


def check(
    samples: Sequence[Sample],
    dataset: Any,
    pipeline: Sequence[Mapping[str, Any]],
    ignored: int,
    is_scored: bool,
    findings: Findings,
) -> collections.Counter[str]:
    """Check the masks as the pipeline will read them, and count those that show each class."""
    classes = dataset.metainfo['classes']
    names = list(map(type_name, pipeline))
    mapping = TRANSFORMS.build(pipeline[names.index('MaskValues')]) if 'MaskValues' in names else None
    are_resized = any('Resize' in name for name in names[names.index('LoadAnnotations') :])
    facts = inspect_masks([sample.source for sample in samples], findings)
    labels_in: dict[Path, set[int]] = {}
    for sample in samples:
        mask = facts.get(sample.source)
        if mask is None or not all(sample.size):
            continue
        fits = validate_mask_shape(sample, mask, findings)
        if fits and is_scored and not are_resized and mask.size != sample.size:
            findings.fault(sample.source, 'a mask that is scored has another size than its image', 'Scale it alike')
        if _has_plain_values(sample.source, mask, mapping, findings):
            labels_in[sample.source] = _labels_in(sample.source, mask, mapping, dataset, ignored, findings)
    _check_palettes(facts, findings)
    if len(classes) == 2 and not mapping and ignored == IGNORED:
        _check_white_is_void(labels_in, classes[1], findings)
    shown = (classes[label] for labels in labels_in.values() for label in labels if label != ignored)
    return collections.Counter(shown)


def _has_plain_values(path: Path, mask: MaskFacts, mapping: MaskValues | None, findings: Findings) -> bool:
    if mask.is_lossy or not mask.is_complete:
        remedy = 'Save it as a PNG with one value for each class, or let init read the folder'
        findings.fault(path, 'a mask is a JPEG or has blended edges', remedy)
        return False
    if mask.has_channels and mapping is None:
        findings.fault(path, 'a mask has colour channels', 'Save it as one channel, or add MaskValues to the pipeline')
        return False
    return True


def _labels_in(
    path: Path, mask: MaskFacts, mapping: MaskValues | None, dataset: Any, ignored: int, findings: Findings
) -> set[int]:
    count = len(dataset.metainfo['classes'])
    labels = set()
    for value in mask.usage:
        label = mapping.labels.get(value) if mapping else _label(value, dataset)
        if label is not None and (label == ignored or 0 <= label < count):
            labels.add(label)
        else:
            remedy = f'Use 0 to {count - 1}, and {ignored} for pixels to ignore; or list it in MaskValues'
            findings.fault(path, f'a mask has the value {value}, which is no class', remedy)
    return labels


def _check_palettes(facts: Mapping[Path, MaskFacts], findings: Findings) -> None:
    """The loader reads a palette's indices, so one colour must have one index in all masks."""
    index_of: dict[Value, Value] = {}
    if not all(mask.has_distinct_colours for mask in facts.values()):
        return
    for path, mask in facts.items():
        if any(index_of.setdefault(colour, index) != index for index, colour in mask.palette.items()):
            remedy = 'Save all with one palette, or let init read the folder by its colours'
            findings.fault(path, "a mask's palette gives a colour another label than other masks do", remedy)


def _check_white_is_void(labels_in: Mapping[Path, set[int]], name: str, findings: Findings) -> None:
    """With two classes, 255 that never stands beside 1 is the second class."""
    if any({1, IGNORED} <= labels for labels in labels_in.values()):
        return
    for path, labels in labels_in.items():
        if IGNORED in labels:
            remedy = "Add dict(type='MaskValues', values=[0, 255]) after each LoadAnnotations"
            findings.fault(path, f'masks are saved as 0 and 255, so {name!r} would be ignored', remedy)


def _label(value: Any, dataset: Any) -> int:
    if dataset.reduce_zero_label:
        value = IGNORED if value in (0, IGNORED) else value - 1
    return (dataset.label_map or {}).get(value, value)


def _split_suffix(suffix: str) -> tuple[str, str]:
    mark, dot, ending = suffix.rpartition('.')
    return (mark, dot + ending) if dot else (suffix, '')
