"""The backbone of the first MobileNet."""

from __future__ import annotations

from typing import Any

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

# The stem's channels, and then each block's channels and stride.
STEM = 32
BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))


@MODELS.register_module()
class MobileNetV1(BaseModule):
    """A strided 3x3 conv and 13 depthwise-separable ones, each with batch norm and ReLU."""

    def __init__(self, init_cfg: Any = None) -> None:
        from mmcv.cnn import ConvModule, DepthwiseSeparableConvModule  # Importing the plugin does not need mmcv.

        super().__init__(init_cfg)
        shared = {'kernel_size': 3, 'padding': 1, 'norm_cfg': {'type': 'BN'}}
        self.stem = ConvModule(3, STEM, stride=2, **shared)
        self.blocks = nn.Sequential()
        inputs = STEM
        for outputs, stride in BLOCKS:
            self.blocks.append(DepthwiseSeparableConvModule(inputs, outputs, stride=stride, **shared))
            inputs = outputs

    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.blocks(self.stem(x)),)
