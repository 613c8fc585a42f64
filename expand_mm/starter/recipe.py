"""All that ``init`` decides about a run: the model, its size and tiles, and the schedule."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

from ..data.head_families import FAMILIES
from ..images.scaling import Size
from ..images.tiles import abutting_starts, sliding_starts
from ..support.configs import type_name
from .anchors import anchors
from .folders.reading import Understood
from .sizes import Boxes, Objects
from .starters import Starter

# A detector may report this many times as many boxes as the fullest image has.
ROOM_FOR_BOXES = 2
# The side of the crops that a detector with tiles trains on, beyond their two margins.
CROP_CORE = 128
# By how much a segmentor's tiles overlap, and what the sides of its crops are multiples of.
TILE_OVERLAP = 32
CROP_DIVISOR = 16
# A run is this many epochs, or this many images if that is more, as far as its budget of pixels goes.
USUAL_EPOCHS = 60
USUAL_IMAGES = 6000
FEWEST_EPOCHS = 8
VALIDATIONS = 4
# With a GPU, the budget is this many times as large, and the batch is doubled if an epoch then has this many steps.
GPU_BUDGET = 20
FEWEST_STEPS = 50


@dataclass(frozen=True)
class Recipe:
    starter: Starter
    settings: dict[str, Any]  # the starter's config, with the model fitted to the data
    objects: Objects
    size: Size  # that images are scaled to fit in
    crop: Size | None  # that training takes from them
    tiles: int  # for an image of the usual shape; 0 if the model sees it whole
    epochs: int
    repeats: int  # how many crops of each image make an epoch
    batch_size: int
    on_gpu: bool

    @property
    def has_masks(self) -> bool:
        return self.starter.task == 'masks'

    def steps(self, images: int) -> int:
        if self.has_masks:  # Its sampler never ends an epoch.
            return VALIDATIONS * math.ceil(self.epochs * images / self.batch_size / VALIDATIONS)
        return self.epochs * math.ceil(images * self.repeats / self.batch_size)


def make_recipe(
    understood: Understood, objects: Objects, settings: dict[str, Any], size: Size, epochs: int | None, on_gpu: bool
) -> Recipe:
    """``epochs`` is the user's, if given."""
    settings = copy.deepcopy(settings)
    if isinstance(objects, Boxes):
        crop, tiles = _fit_detector(settings['model'], understood, objects, size)
    else:
        crop, tiles = _fit_segmentor(settings['model'], understood, objects, size)
    images = len(understood.splits['train'])
    batch_size = settings['train_dataloader']['batch_size']
    if on_gpu and images >= 2 * batch_size * FEWEST_STEPS:
        batch_size *= 2
    pixels = objects.starter.pixels * (GPU_BUDGET if on_gpu else 1)
    passes = usual_epochs(images, size, crop or size, pixels)
    repeats = 1
    if tiles and isinstance(objects, Boxes):  # Its loop ends a batch with each epoch, and large images are few.
        repeats = min(tiles, passes // FEWEST_EPOCHS)
    epochs = epochs or passes // repeats
    return Recipe(objects.starter, settings, objects, size, crop, tiles, epochs, repeats, batch_size, on_gpu)


def usual_epochs(images: int, size: Size, crop: Size, pixels: float) -> int:
    """An epoch takes one crop of each image, so small crops need more epochs."""
    crops_per_image = max(1, math.prod(size) / math.prod(crop))
    wanted = max(USUAL_EPOCHS * images * crops_per_image, USUAL_IMAGES)
    shown = min(wanted, pixels / math.prod(crop))
    return max(FEWEST_EPOCHS, VALIDATIONS * round(shown / images / VALIDATIONS))


def _fit_detector(model: dict[str, Any], understood: Understood, boxes: Boxes, size: Size) -> tuple[Size | None, int]:
    """Change the model's config in place, and return the crop and the count of tiles."""
    head = model['bbox_head']
    head['num_classes'] = len(understood.labels.classes)
    if FAMILIES[type_name(head)].has_anchors and 'base_sizes' not in head['anchor_generator']:
        levels = len(head['featmap_strides'])
        head['anchor_generator']['base_sizes'] = anchors(boxes.sides_at(size), boxes.labels, levels)
    _raise_limits(model['test_cfg'], understood)
    margin = boxes.margin(size)
    if margin is None:
        return None, 0
    tile = boxes.starter.tile
    model.update(type='TiledDetector', tile=tile, margin=margin)
    crop = CROP_CORE + 2 * margin
    return (crop, crop), math.prod(len(abutting_starts(side, tile - 2 * margin)) for side in size)


def _raise_limits(test_cfg: dict[str, Any], understood: Understood) -> None:
    """The limits grow alike, until the fullest image's boxes fit with room to spare."""
    most_boxes = max(len(sample.shapes) for part in understood.splits.values() for sample in part)
    times = math.ceil(ROOM_FOR_BOXES * most_boxes / test_cfg.get('max_per_img', math.inf))
    for key in test_cfg.keys() & {'max_per_img', 'nms_pre'}:
        test_cfg[key] *= max(times, 1)


def _fit_segmentor(model: dict[str, Any], understood: Understood, masks: Objects, size: Size) -> tuple[Size, int]:
    """Change the model's config in place, and return the crop and the count of tiles."""
    model['decode_head']['num_classes'] = len(understood.labels.classes)
    width, height = (min(masks.starter.crop, CROP_DIVISOR * math.ceil(side / CROP_DIVISOR)) for side in size)
    model['data_preprocessor']['size'] = height, width
    model['test_cfg'] = {'mode': 'whole'}
    if not masks.is_large(size):
        return (width, height), 0
    tile = masks.starter.tile
    stride = tile - TILE_OVERLAP
    model['test_cfg'] = {'mode': 'slide', 'crop_size': (tile, tile), 'stride': (stride, stride)}
    return (width, height), math.prod(len(sliding_starts(side, tile, stride)) for side in size)
