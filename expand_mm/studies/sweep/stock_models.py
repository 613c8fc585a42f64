"""A small, offline stand-in for each family of stock configs, with a batch to feed it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config, ConfigDict
from mmengine.structures import InstanceData, PixelData

from ...stock import stock_path
from ...support.configs import type_name, values_under

SIZE = 128
WIDTH = re.compile(r'(.*_)?(channels?|dims?)(_list)?|num_feats|num_groups')
DOWNLOADS = ('pretrained', 'teacher_ckpt')
NOT_FAMILIES = ('_base_', 'common', '__pycache__')
# Parts of a config's name that mark a family's small members, and those that need other packages or data.
SMALL = ('r18', 'tiny', 'nano', '-t_', '_t-', 'mit-b0', 'hr18s', 'w18', 'mobilenet', 'vit-t', '-s_', 'r50')
AWKWARD = ('lvis', 'tta', 'test', 'convnext', 'timm', 'fast-rcnn', 'v3det_36e', 'dpool')


def families(library: str) -> list[str]:
    folders = stock_path(library, 'configs').iterdir()
    return sorted(path.name for path in folders if path.name not in NOT_FAMILIES and any(path.rglob('*.py')))


def candidates(library: str, family: str) -> Iterator[Path]:
    """A family's configs, the likeliest to be small first."""

    def rank(path: Path) -> tuple[bool, int, int, str]:
        size = next((index for index, mark in enumerate(SMALL) if mark in path.name), len(SMALL))
        return any(mark in path.name for mark in AWKWARD), size, len(path.name), str(path)

    return iter(sorted(stock_path(library, f'configs/{family}').rglob('*.py'), key=rank))


def small_model_config(cfg: Config, narrow: bool = False, size: int = SIZE) -> ConfigDict:
    """The config's model without downloads or random resizing. ``narrow`` also divides its widths by eight."""
    model = _shrink(cfg.to_dict()['model'], narrow, size)
    if 'data_preprocessor' in cfg:
        model.setdefault('data_preprocessor', cfg.to_dict()['data_preprocessor'])
    preprocessor = model.get('data_preprocessor') or {}
    preprocessor.pop('batch_augments', None)
    if type_name(preprocessor) == 'SegDataPreProcessor':
        preprocessor.update(size=(size, size), size_divisor=None)
    return ConfigDict(model)


def _shrink(node: Any, narrow: bool, size: int) -> Any:
    if isinstance(node, (list, tuple)):
        return type(node)(_shrink(item, narrow, size) for item in node)
    if not isinstance(node, dict):
        return node
    node = {key: _shrink(value, narrow, size) for key, value in node.items() if key not in DOWNLOADS}
    kind = type_name(node)
    if isinstance(node.get('teacher_config'), str):  # relative to a checkout of mmdet
        node['teacher_config'] = str(stock_path('mmdet', node['teacher_config']))
    if any(values_under(node.get('init_cfg'), 'checkpoint')):
        node['init_cfg'] = None
    if 'img_size' in node:
        node['img_size'] = (size, size)
    if 'SyncBN' in kind:
        node['type'] = 'BN'
    if node.get('depth') in (101, 152):
        node['depth'] = 50
    if 'Sampler' in kind and 'num' in node:
        node['num'] = 16  # regions that a second stage sees
    for key in node.keys() & {'num_queries', 'num_proposals', 'num_points'}:
        node[key] = min(node[key], 100) if isinstance(node[key], int) else node[key]
    if narrow:
        if 'widen_factor' in node and kind.startswith('CSP'):
            node['widen_factor'] /= 8
        if kind == 'HourglassNet':
            node.update(feat_channel=256, downsample_times=3, stage_channels=[256] * 4, stage_blocks=[1] * 4)
        if kind.startswith(('ResNe', 'Res2Net', 'DetectoRS_Res', 'TridentResNet')) and 'depth' in node:
            node.update(base_channels=64, stem_channels=64)
        node.update({key: _eighth(value) for key, value in node.items() if WIDTH.fullmatch(str(key))})
    return node


def _eighth(width: Any) -> Any:
    if isinstance(width, (list, tuple)):
        return type(width)(map(_eighth, width))
    return width // 8 if isinstance(width, int) and width % 8 == 0 else width


def random_batch(
    library: str, size: int | tuple[int, int] = SIZE, count: int = 2, masks: bool = False
) -> dict[str, Any]:
    """Images of noise, with every kind of label that a stock model asks for."""
    generator = torch.Generator().manual_seed(0)
    shape = (size, size) if isinstance(size, int) else size
    images = [torch.randint(0, 256, (3, *shape), dtype=torch.uint8, generator=generator) for _ in range(count)]
    meta = {'img_shape': shape, 'ori_shape': shape, 'pad_shape': shape, 'scale_factor': (1.0, 1.0), 'img_id': 0}
    samples = [
        _detection_sample(meta, shape) if library == 'mmdet' else _segmentation_sample(meta, shape) for _ in images
    ]
    if library == 'mmdet' and not masks:
        for sample in samples:
            del sample.gt_instances.masks  # Some assigners would use them.
    return {'inputs': images, 'data_samples': samples}


def _halves(shape: tuple[int, int]) -> PixelData:
    return PixelData(data=(torch.arange(shape[1]) >= shape[1] // 2).long().expand(1, *shape).clone())


def _segmentation_sample(meta: dict[str, Any], shape: tuple[int, int]) -> Any:
    from mmseg.structures import SegDataSample

    sample = SegDataSample(metainfo=meta, gt_sem_seg=_halves(shape), gt_edge_map=_halves(shape))
    sample.gt_depth_map = PixelData(data=_halves(shape).data + 1.0)
    return sample


def _detection_sample(meta: dict[str, Any], shape: tuple[int, int]) -> Any:
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks

    boxes = [[4, 6, 120, 116], [20, 30, 60, 66], [70, 10, 94, 30]]
    masks = np.zeros((len(boxes), *shape), dtype=np.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes):
        mask[top:bottom, left:right] = 1
    corners = torch.tensor(boxes).float()
    labels = torch.zeros(len(boxes), dtype=torch.long)
    return DetDataSample(
        metainfo=meta,
        gt_instances=InstanceData(bboxes=corners, labels=labels, masks=BitmapMasks(masks, *shape)),
        ignored_instances=InstanceData(bboxes=corners[:0], labels=labels[:0]),
        proposals=InstanceData(bboxes=corners + 1, scores=torch.ones(len(boxes))),
        gt_sem_seg=PixelData(sem_seg=_halves(shape).data),
    )
