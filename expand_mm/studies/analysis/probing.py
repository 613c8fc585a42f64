"""Measuring a model's training loss without disturbing its training."""

from __future__ import annotations

import copy
import random
from collections.abc import Iterator
from typing import Any

from mmengine.dataset import pseudo_collate
from torch import Tensor, nn
from torch.utils.data import DataLoader


def random_batches(loader: DataLoader, count: int) -> Iterator[Any]:
    """Batches like the loader's, drawn from a copy of its data set: mosaic transforms keep a cache."""
    dataset: Any = copy.deepcopy(loader.dataset)
    size = loader.batch_size or getattr(loader.batch_sampler, 'batch_size', 1)
    collate = loader.collate_fn or pseudo_collate
    for _ in range(count):
        yield collate([dataset[index] for index in random.sample(range(len(dataset)), min(size, len(dataset)))])


def training_loss(model: Any, data: Any) -> Tensor:
    """The total loss on a batch that has been through the model's ``data_preprocessor``."""
    return model.parse_losses(model._run_forward(data, mode='loss'))[0]


def trainable(model: nn.Module) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]
