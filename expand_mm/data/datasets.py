"""Giving the stock dataset classes our readers. They read clean files alike, and take harmless variations too."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from mmengine.config import Config
from mmengine.registry import init_default_scope

from ..support.patches import patch_datasets
from . import coco, masks, voc
from .findings import Findings
from .paths import IMAGE_ENDINGS, Finder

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


def load_voc(original: Callable[..., Any], dataset: Any) -> Any:
    return _load(voc.data_list, original, dataset)


def load_masks(original: Callable[..., Any], dataset: Any) -> Any:
    return _load(masks.data_list, original, dataset)


def load_coco(original: Callable[..., Any], dataset: Any) -> Any:
    samples = original(dataset)
    if reader_of(dataset) is None:
        return samples
    finder = Finder()
    for sample in samples:
        sample['img_path'] = finder.find(sample['img_path']) or sample['img_path']
    return samples


def open_coco(original: Callable[..., Any], api: Any, annotation_file: Any = None) -> None:
    if not (isinstance(annotation_file, str) and os.path.isfile(annotation_file)):
        return original(api, annotation_file)
    original(api, None)
    findings = Findings()
    api.dataset = coco.read_coco(annotation_file, findings)
    findings.raise_faults()
    api.createIndex()
    api.img_ann_map = api.imgToAnns
    api.cat_img_map = api.catToImgs


def name_own_classes(original: Callable[..., Any], dataset: Any, *args: Any, **kwargs: Any) -> None:
    """Under a folder called VOC2007, ``VOCMetric`` would print VOC's class names for any classes."""
    original(dataset, *args, **kwargs)
    if tuple(dataset._metainfo['classes']) != tuple(dataset.METAINFO['classes']):
        dataset._metainfo['dataset_type'] = None


def enter_scope(cfg: Config) -> None:
    """Make the config's names resolve, for code that builds things without a Runner."""
    if cfg.get('default_scope'):
        init_default_scope(cfg.default_scope)
    patch_datasets(cfg.get('default_scope'))
