"""A network from timm as the backbone of a detector or a segmentor."""

from __future__ import annotations

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor

from ..support.extras import require
from .depthwise import DepthwiseConv2d


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """It never downloads, unlike the stock wrappers, which do so whenever the model is built.

    Args:
        name: The network's name in timm.
        out_indices: The feature maps to return. Layers after the last one are left out.
        init_cfg: A ``Pretrained`` entry, for a file with this module's own keys.
    """

    def __init__(self, name: str, out_indices: Sequence[int], init_cfg: dict[str, str] | None = None) -> None:
        super().__init__(init_cfg)
        require('pretrained')
        import timm

        self.features = timm.create_model(name, features_only=True, feature_cls='getter', out_indices=out_indices)
        for layer in self.features.modules():
            if DepthwiseConv2d.can_replace(layer):
                layer.__class__ = DepthwiseConv2d

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.features(x))
