"""A dense detector that takes a large image in tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..images.tiles import abutting_starts
from ..support.errors import ExpandError

# A dense head's outputs: for each kind of prediction, a map for each level.
Maps = Sequence[Sequence[Tensor]]
COARSEST_STRIDE = 32


@dataclass(frozen=True)
class Tiling:
    """Square tiles, whose cores meet. A tile answers for its core, and sees a margin around it."""

    tile: int
    margin: int

    @property
    def core(self) -> int:
        return self.tile - 2 * self.margin

    def cores_of(self, maps: Maps) -> list[list[Tensor]]:
        return [[self._core_of(level) for level in kind] for kind in maps]

    def _core_of(self, level: Tensor) -> Tensor:
        side = int(level.shape[-1])
        margin = self.margin * side // self.tile
        return level[:, :, margin : side - margin, margin : side - margin]

    def run(self, cores_of_tiles: Callable[[Tensor], Maps], images: Tensor) -> Maps:
        """The maps of whole images, joined from the cores of their tiles' maps."""
        height = int(images.shape[2])
        width = int(images.shape[3])
        tops = abutting_starts(height, self.core)
        lefts = abutting_starts(width, self.core)
        rows = len(tops)
        columns = len(lefts)

        def join(cores: Tensor) -> Tensor:
            channels = int(cores.shape[1])
            side = int(cores.shape[2])
            grid = cores.reshape(-1, rows, columns, channels, side, side).permute(0, 3, 1, 4, 2, 5)
            whole = grid.reshape(-1, channels, rows * side, columns * side)
            return whole[:, :, : height * side // self.core, : width * side // self.core]

        return [list(map(join, kind)) for kind in cores_of_tiles(self._cut(images, tops, lefts))]

    def _cut(self, images: Tensor, tops: list[int], lefts: list[int]) -> Tensor:
        right = lefts[-1] + self.core - int(images.shape[3]) + self.margin
        bottom = tops[-1] + self.core - int(images.shape[2]) + self.margin
        padded = F.pad(images, (self.margin, right, self.margin, bottom))
        bands = torch.stack([padded[:, :, top : top + self.tile] for top in tops], 1)
        return torch.stack([bands[..., left : left + self.tile] for left in lefts], 2).flatten(0, 2)


@MODELS.register_module()
def TiledDetector(tile: int, margin: int, **detector: object) -> nn.Module:
    """mmdet's ``SingleStageDetector``, which predicts in tiles. It trains as ever, on crops.

    The head decodes the joined maps as one image's, so no box is cut or found twice where two tiles meet.

    Args:
        tile: The side of a tile, in the pixels of the scaled image.
        margin: What a tile sees on each side of its core. Objects of up to twice that lie whole in a tile.
        detector: The arguments of ``SingleStageDetector``.
    """
    from .tiled_detector import Detector  # Importing the plugin does not need mmdet.

    tiling = Tiling(tile, margin)
    if tile % COARSEST_STRIDE or margin % COARSEST_STRIDE or margin <= 0 or tiling.core <= 0:
        raise ExpandError(
            f'tile and margin must be multiples of {COARSEST_STRIDE}, with a margin under half a tile; '
            f'got {tile} and {margin}'
        )
    return Detector(tiling, **detector)
