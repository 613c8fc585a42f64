"""The class behind the ``TiledDetector`` of a config."""

from __future__ import annotations

from mmdet.models import SingleStageDetector
from mmdet.structures import DetDataSample
from torch import Tensor

from .tiling import Maps, Tiling


class Detector(SingleStageDetector):
    def __init__(self, tiling: Tiling, **settings: object) -> None:
        super().__init__(**settings)
        self.tiling = tiling

    def tile_maps(self, tiles: Tensor) -> Maps:
        """The network itself."""
        return super()._forward(tiles)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample] | None = None) -> Maps:
        return self.tiling.run(self.tile_maps, batch_inputs)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        metas = [sample.metainfo for sample in batch_data_samples]
        found = self.bbox_head.predict_by_feat(*self._forward(batch_inputs), batch_img_metas=metas, rescale=rescale)
        return self.add_pred_to_datasample(batch_data_samples, found)
