"""Giving the stock dataset classes our readers. They read clean files alike, and take harmless variations too."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from ..patching import around
from . import coco, masks, voc
from .files import IMAGE_ENDINGS, Finder
from .findings import Findings

# The stock class that each reader stands for, and the methods that a subclass must have left alone.
STOCK = {
    'XMLDataset': ('load_data_list', 'parse_data_info', '_parse_instance_info'),
    'CocoDataset': ('load_data_list', 'parse_data_info'),
    'BaseSegDataset': ('load_data_list',),
}


def reader_of(dataset: Any) -> str | None:
    """The stock class whose way of reading local files this data set uses, if any."""
    places = str([getattr(dataset, name, '') for name in ('ann_file', 'data_prefix')])
    if '://' in places or getattr(dataset, 'backend_args', None):
        return None
    suffix = str(getattr(dataset, 'img_suffix', '.jpg')).lower()
    lists_whole_names = not suffix and os.path.isfile(dataset.ann_file)
    if not (suffix.endswith(IMAGE_ENDINGS) or lists_whole_names):
        return None
    for kind in type(dataset).__mro__:
        if kind.__name__ in STOCK and kind.__module__.startswith(('mmdet.', 'mmseg.')):
            same = all(getattr(type(dataset), name) is getattr(kind, name) for name in STOCK[kind.__name__])
            return kind.__name__ if same else None
    return None


def _load(read: Callable[..., Any], original: Callable[..., Any], dataset: Any) -> Any:
    if reader_of(dataset) is None:
        return original(dataset)
    findings = Findings()
    samples = read(dataset, findings)
    findings.raise_faults()
    return samples


def _load_coco(original: Callable[..., Any], dataset: Any) -> Any:
    samples, finder = original(dataset), Finder()
    for sample in samples if reader_of(dataset) else ():
        sample['img_path'] = finder.find(sample['img_path']) or sample['img_path']
    return samples


def _open_coco(original: Callable[..., Any], api: Any, annotation_file: Any = None) -> None:
    if not (isinstance(annotation_file, str) and os.path.isfile(annotation_file)):
        return original(api, annotation_file)
    original(api, None)
    api.dataset = coco.read_coco(annotation_file, findings := Findings())
    findings.raise_faults()
    api.createIndex()
    api.img_ann_map, api.cat_img_map = api.imgToAnns, api.catToImgs


def _name_own_classes(original: Callable[..., Any], dataset: Any, *args: Any, **kwargs: Any) -> None:
    """Under a folder called VOC2007, ``VOCMetric`` would print VOC's class names for any classes."""
    original(dataset, *args, **kwargs)
    if tuple(dataset._metainfo['classes']) != tuple(dataset.METAINFO['classes']):
        dataset._metainfo['dataset_type'] = None


@functools.cache
def install(library: str | None) -> None:
    if library == 'mmdet':
        from mmdet.datasets import CocoDataset, VOCDataset, XMLDataset, api_wrappers

        around(XMLDataset, 'load_data_list', functools.partial(_load, voc.data_list))
        around(VOCDataset, '__init__', _name_own_classes)
        around(CocoDataset, 'load_data_list', _load_coco)
        around(api_wrappers.COCO, '__init__', _open_coco)
    elif library == 'mmseg':
        from mmseg.datasets import BaseSegDataset

        around(BaseSegDataset, 'load_data_list', functools.partial(_load, masks.data_list))
