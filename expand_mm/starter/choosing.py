"""Choosing the starter and its size, within the user's limits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..data.ceiling import GOAL, HeadLimits
from ..images.scaling import Size
from ..support.errors import ExpandError
from .folders.reading import Understood
from .recipe import Recipe, make_recipe
from .sizes import Boxes, Masks, Objects
from .starters import Starter
from .storing import Store

# No size with a shorter side than this is tried for a latency.
SHORTEST_SIDE = 64
# A size that is too slow shrinks in proportion, and by this factor on top, so that few need be timed.
SHRINKING = 0.95


def has_gpu() -> bool:
    return torch.cuda.is_available()


@dataclass(frozen=True)
class Chooser:
    understood: Understood
    store: Store
    epochs: int | None  # the user's, if given

    def recipe(self, starter: Starter, settings: dict[str, Any], size: Size | None) -> Recipe:
        objects = self._objects(starter, settings)
        return self._recipe(objects, settings, size or objects.needed_size())

    def within(self, max_ms: float, starters: Sequence[Starter], image_ms: Callable[[Recipe], float]) -> Recipe:
        """The first starter that keeps its ceiling within the latency, or else the one that keeps the most of it."""
        ceilings = []
        fastest = math.inf
        for starter in starters:
            settings = starter.settings()
            objects = self._objects(starter, settings)
            needed = objects.needed_size()
            recipe, latency = self._shrunk(objects, settings, needed, max_ms, image_ms)
            fastest = min(fastest, latency)
            if latency > max_ms:
                continue
            ceiling = objects.ceiling(recipe.size)
            if ceiling >= min(GOAL, objects.ceiling(needed)):
                return recipe
            ceilings.append((ceiling, recipe))
        if not ceilings:
            raise ExpandError(f'no model runs in {max_ms:g} ms on this machine. The fastest takes {fastest:.2g} ms')
        return max(ceilings, key=lambda pair: pair[0])[1]

    def _shrunk(
        self, objects: Objects, settings: dict[str, Any], size: Size, max_ms: float, image_ms: Callable[[Recipe], float]
    ) -> tuple[Recipe, float]:
        """The recipe at the largest size within the latency, or else at the smallest size, and its latency."""
        side = math.sqrt(math.prod(size))
        while True:
            recipe = self._recipe(objects, settings, size)
            latency = image_ms(recipe)
            if latency <= max_ms or side <= SHORTEST_SIDE:
                return recipe, latency
            factor = SHRINKING * math.sqrt(max_ms / latency)
            if recipe.tiles:  # Tiles overlap, so the first size without them is quicker than its share.
                factor = max(factor, SHRINKING * objects.starter.tile / side)
            side = max(side * factor, SHORTEST_SIDE)
            size = objects.size_at(side)

    def _recipe(self, objects: Objects, settings: dict[str, Any], size: Size) -> Recipe:
        return make_recipe(self.understood, objects, settings, size, self.epochs, has_gpu())

    def _objects(self, starter: Starter, settings: dict[str, Any]) -> Objects:
        samples = self.understood.splits['train']
        classes = self.understood.labels.classes
        if starter.task == 'masks':
            return Masks(samples, self.store.some_masks(self.understood), len(classes), starter)
        return Boxes(samples, classes, starter, HeadLimits.of(settings['model']).least_side)
