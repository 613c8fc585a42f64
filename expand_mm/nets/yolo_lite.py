"""The backbone of YOLO-LITE."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class YOLOLite(BaseModule):
    """Stages of 3x3 conv, leaky ReLU and 2x2 max-pool.

    A one-level ``YOLOV3Head`` adds the net's last 3x3 conv and its 1x1 predictor.

    Args:
        widths: Each stage's channels.
        norm_cfg: The norm layer after each conv. The published net has none.
        init_cfg: Pretrained weights, for one. ``ConvModule`` starts each conv by Kaiming's rule.
    """

    def __init__(
        self,
        widths: Sequence[int] = (16, 32, 64, 128, 128),
        norm_cfg: dict[str, Any] | None = None,
        init_cfg: Any = None,
    ) -> None:
        from mmcv.cnn import ConvModule  # Importing the plugin does not need mmcv.

        super().__init__(init_cfg)
        act_cfg = {'type': 'LeakyReLU', 'negative_slope': 0.1}
        self.stages = nn.ModuleList(
            ConvModule(inputs, outputs, 3, padding=1, norm_cfg=norm_cfg, act_cfg=act_cfg)
            for inputs, outputs in zip([3, *widths], widths)
        )
        self.pool = nn.MaxPool2d(2)

    def forward(self, x: Tensor) -> tuple[Tensor]:
        for stage in self.stages:
            x = self.pool(stage(x))
        return (x,)
