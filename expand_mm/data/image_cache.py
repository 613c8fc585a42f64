"""The ``cache_images`` key: each image is decoded and resized once, not once an epoch."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import get_worker_info

from ..support.configs import type_name

# Transforms that give the same result every time.
REPEATABLE = (
    'LoadImageFromFile',
    'GreyToColour',
    'Normalize',
    'LoadAnnotations',
    'MaskValues',
    'Resize',
    'FixShapeResize',
)
# For each data set, over all of its loader's workers. Later images are read as usual.
MAX_BYTES = 2**30


class Cached:
    """Runs ``transforms`` once for each sample, and hands out copies of the result."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms = Compose(transforms)
        self.kept: dict[Any, Any] = {}
        self.size = 0

    def __call__(self, sample: dict[str, Any]) -> Any:
        key = sample.get('sample_idx'), sample['img_path']
        if key not in self.kept:
            result = self.transforms(sample)
            if result is None or self.size >= _own_share():
                return result
            arrays = (getattr(value, 'masks', value) for value in result.values())
            self.size += sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))
            self.kept[key] = result
        return copy.deepcopy(self.kept[key])


def _own_share() -> int:
    """Each worker keeps images of its own."""
    worker = get_worker_info()
    return MAX_BYTES // (worker.num_workers if worker else 1)


def with_cache(node: Any) -> Any:
    """A data loader's config in which the repeatable start of each pipeline is cached."""
    if isinstance(node, (list, tuple)):
        return [with_cache(child) for child in node]
    if not isinstance(node, Mapping):
        return node
    node = {key: with_cache(value) if key in ('dataset', 'datasets') else value for key, value in node.items()}
    steps = node.get('pipeline') or []
    start = list(itertools.takewhile(lambda step: type_name(step) in REPEATABLE, steps))
    if start and type_name(start[0]) == 'LoadImageFromFile':
        node['pipeline'] = [{'type': Cached, 'transforms': start}, *steps[len(start) :]]
    return node
