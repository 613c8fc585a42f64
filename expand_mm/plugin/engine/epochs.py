"""A run's epoch and its average of the weights, in steps of the optimizer, however the loop and the data set count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from statistics import fmean
from typing import cast

import numpy as np
import torch
from mmengine.dist import get_world_size
from mmengine.hooks import EMAHook
from mmengine.model import BaseAveragedModel
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ...support.randomness import private_randomness

# So many samples tell the share of an image that a crop shows, to about a tenth under mmseg's random scales.
SAMPLES = 32


def steps_per_epoch(runner: Runner) -> float | None:
    """How many show each training pixel once. None if the loader does not give the sizes of its data and batches."""
    loader = runner.train_dataloader
    batch_size = getattr(loader.batch_sampler, 'batch_size', None)
    if not batch_size or isinstance(loader.dataset, IterableDataset) or not isinstance(loader.dataset, Sized):
        return None
    samples_per_step = batch_size * get_world_size() * accumulation(runner)
    return distinct_images(loader.dataset) / _mean_share(loader) / samples_per_step


def averaged_steps(runner: Runner) -> float:
    """How many ``EMAHook`` averages over at the end of the run. Zero if there is no such hook."""
    windows = [_window(hook.ema_model, runner.max_iters) for hook in runner.hooks if isinstance(hook, EMAHook)]
    return max(windows, default=0) / accumulation(runner)


def _window(averager: BaseAveragedModel, iterations: int) -> float:
    """Each kind has a schedule of its own, so ask it how much a new value weighs."""
    own_steps = averager.steps
    averager.steps = own_steps.new_tensor(iterations)
    weight = torch.zeros((), dtype=torch.float64)
    try:
        averager.avg_func(weight, weight + 1, averager.steps)
    finally:
        averager.steps = own_steps
    return averager.interval / max(float(weight), 1 / iterations)


def distinct_images(dataset: Sized) -> int:
    """A wrapper that repeats or balances its data set adds no image."""
    if parts := getattr(dataset, 'datasets', None):
        return min(len(dataset), sum(map(distinct_images, parts)))
    inner = getattr(dataset, 'dataset', None)
    if isinstance(inner, Sized) and not isinstance(inner, str):  # A data set may keep its name there.
        return min(len(dataset), distinct_images(inner))
    return len(dataset)


def accumulation(runner: Runner) -> int:
    wrappers = [runner.optim_wrapper]
    if isinstance(runner.optim_wrapper, OptimWrapperDict):
        wrappers = list(runner.optim_wrapper.values())
    return max(getattr(wrapper, '_accumulative_counts', 1) for wrapper in wrappers)


class _Shares(Dataset):
    """The share of its image that each of a few samples shows. Every rank and every resumed run finds the same."""

    def __init__(self, dataset: Sequence[object]) -> None:
        self.dataset = dataset
        self.images = distinct_images(dataset)

    def __len__(self) -> int:
        return min(SAMPLES, self.images)

    def __getitem__(self, number: int) -> float:
        with private_randomness(number):
            return share_shown(self.dataset[number * self.images // len(self)])


def _mean_share(loader: DataLoader) -> float:
    """If the run reads its data in workers, so does this: a file that opened here would be shared by all of them."""
    dataset = cast(Sequence[object], loader.dataset)
    shares = DataLoader(_Shares(dataset), batch_size=None, num_workers=min(loader.num_workers, 1))
    with private_randomness(0):
        return fmean(shares)


def share_shown(sample: object) -> float:
    """Of the image's area, as the pipeline has scaled it. A sample that does not give its shapes shows all."""
    labels = sample.get('data_samples') if isinstance(sample, Mapping) else None
    if not isinstance(labels, BaseDataElement) or 'img_shape' not in labels or 'ori_shape' not in labels:
        return 1.0
    width_and_height = np.resize(labels.get('scale_factor', 1.0), 2)
    scaled = np.multiply(labels.ori_shape[:2], width_and_height[::-1])
    return float(np.minimum(labels.img_shape[:2] / scaled, 1).prod())
