"""Images with masks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS
from PIL import Image

from ..errors import ExpandError
from .files import IMAGE_ENDINGS, Finder, image_size, read_list, walk
from .findings import Findings

# A pixel's value: a number, or red, green and blue.
Value = int | tuple[int, ...]
IGNORED = 255
MAX_VALUES = 256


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
                pixels = np.atleast_3d(np.asarray(_plain(image)))
            labels = np.full(pixels.shape[:2], -1, np.int16)
            for value, label in self.labels.items():
                if np.size(value) <= pixels.shape[2]:
                    labels[(pixels == value).all(axis=2)] = label
            if labels.min() < 0:
                raise ExpandError(f'{sample["seg_map_path"]} has a value that MaskValues does not list')
            sample['gt_seg_map'] = labels.astype(np.uint8)
        return sample


def as_value(value: Any) -> Value:
    """A grey is one number, however it was saved."""
    parts = tuple(map(int, value)) if isinstance(value, (list, tuple)) else (int(value),)
    return parts[0] if len(set(parts)) == 1 else parts


def read_mask(path: str | Path, findings: Findings) -> tuple[set[Value], tuple[int, int], bool] | None:
    """The mask's values, its size, and whether it has a single channel."""
    try:
        with Image.open(path) as image:
            colours, size, single = _plain(image).getcolors(MAX_VALUES), image.size, len(image.getbands()) == 1
            lossy = image.format == 'JPEG'
    except (OSError, ValueError, Image.DecompressionBombError):
        findings.fault(path, 'a mask cannot be read', 'Save it again as a PNG')
        return None
    if colours is None or lossy:
        findings.fault(path, 'a mask is a JPEG or has blended edges', 'Save it as a PNG with one value for each class')
        return None
    return {as_value(value) for _, value in colours}, size, single


def data_list(dataset: Any, findings: Findings) -> list[dict[str, Any]]:
    """What mmseg's ``BaseSegDataset`` reads from clean files."""
    folder, mask_folder = dataset.data_prefix['img_path'], dataset.data_prefix.get('seg_map_path')
    mark, ending = _split_suffix(dataset.img_suffix)
    images, masks, samples = Finder(), Finder(), []
    if source := ('' if os.path.isdir(dataset.ann_file) else dataset.ann_file):
        names = read_list(source, findings)
    else:
        source, files = folder, [str(path.relative_to(folder)) for path in walk(folder)]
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


def check(dataset: Any, mapping: MaskValues | None, ignored: int, findings: Findings) -> list[dict[str, Any]]:
    """Each image's path and labels."""
    samples, classes = data_list(dataset, findings), dataset.metainfo['classes']
    for sample in findings.progress(samples, dataset.data_prefix['seg_map_path']):
        path, sample['labels'] = sample['seg_map_path'], set()
        if not os.path.isfile(path):
            findings.fault(path, 'an image has no mask', 'Add the mask, or remove the image')
            continue
        mask, size = read_mask(path, findings), image_size(sample['img_path'], findings)
        if mask is None or size is None:
            continue
        values, (width, height), single = mask
        if abs(width * size[1] - height * size[0]) > max(*size, width, height):  # more than a pixel's rounding
            findings.fault(path, 'a mask has another shape than its image', 'Turn or crop both alike')
        if not single and mapping is None:
            findings.fault(
                path, 'a mask has colour channels', 'Save it as one channel, or add MaskValues to the pipeline'
            )
            continue
        for value in values:
            label = mapping.labels.get(value) if mapping else _label(value, dataset)
            if label != ignored and (label is None or not 0 <= label < len(classes)):
                remedy = f'Use 0 to {len(classes) - 1}, and {ignored} for pixels to ignore; or list it in MaskValues'
                findings.fault(path, f'a mask has the value {value}, which is no class', remedy)
            sample['labels'].add(label)
    white = [sample['seg_map_path'] for sample in samples if IGNORED in sample['labels']]
    if len(classes) == 2 and not mapping and not any({1, IGNORED} <= sample['labels'] for sample in samples):
        for path in white if ignored == IGNORED else ():
            cause = f'masks are saved as 0 and 255, so {classes[1]!r} would be ignored'
            findings.fault(path, cause, "Add dict(type='MaskValues', values=[0, 255]) after each LoadAnnotations")
    return samples


def _label(value: Any, dataset: Any) -> int:
    if dataset.reduce_zero_label:
        value = IGNORED if value in (0, IGNORED) else value - 1
    return (dataset.label_map or {}).get(value, value)


def _split_suffix(suffix: str) -> tuple[str, str]:
    mark, dot, ending = suffix.rpartition('.')
    return (mark, dot + ending) if dot else (suffix, '')


def _plain(image: Image.Image) -> Image.Image:
    """One channel of numbers, as mmseg reads them, or red, green and blue."""
    if image.mode == '1' or image.mode.startswith('I'):
        return Image.fromarray(np.asarray(image).astype(np.int32))
    return image if image.mode in ('L', 'P', 'RGB') else image.convert('RGB')
