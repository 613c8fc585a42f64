"""The class behind the ``TiledDetector`` of a config."""

from __future__ import annotations

import torch
from mmdet.models import SingleStageDetector
from mmdet.structures import DetDataSample
from torch import Tensor

from .tiling import Maps, Tiling

TILES_AT_ONCE = 16


class Detector(SingleStageDetector):
    def __init__(self, tiling: Tiling, **settings: object) -> None:
        super().__init__(**settings)
        self.tiling = tiling

    def core_maps(self, tiles: Tensor) -> Maps:
        """The network itself."""
        return self.tiling.cores_of(super()._forward(tiles))

    def _in_batches(self, tiles: Tensor) -> Maps:
        parts = [self.core_maps(batch) for batch in tiles.split(TILES_AT_ONCE)]
        return [[torch.cat(level_parts) for level_parts in zip(*kind_parts)] for kind_parts in zip(*parts)]

    def _forward(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample] | None = None) -> Maps:
        return self.tiling.run(self._in_batches, batch_inputs)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        metas = [sample.metainfo for sample in batch_data_samples]
        found = self.bbox_head.predict_by_feat(*self._forward(batch_inputs), batch_img_metas=metas, rescale=rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)
