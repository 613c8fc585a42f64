"""A network from timm as the backbone of a detector or a segmentor."""

from __future__ import annotations

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from mmengine.runner import CheckpointLoader
from torch import Tensor

from ..support.errors import ExpandError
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
        self.name = name
        require('pretrained')
        import timm

        self.features = timm.create_model(name, features_only=True, feature_cls='getter', out_indices=out_indices)
        for layer in self.features.modules():
            if DepthwiseConv2d.can_replace(layer):
                layer.__class__ = DepthwiseConv2d

    def init_weights(self) -> None:
        """MMEngine only warns of weights that do not fit, and the run would then train from random ones."""
        source = self.init_cfg.get('checkpoint') if isinstance(self.init_cfg, dict) else None
        if source and not self.is_init and not self.init_cfg.get('prefix'):
            content = CheckpointLoader.load_checkpoint(source, map_location='cpu')
            saved = content.get('state_dict', content)
            for key, own in self.named_parameters():
                if key not in saved or saved[key].shape != own.shape:
                    raise ExpandError(
                        f"{source} does not hold the weights of {self.name}: its '{key}' is missing, or has another "
                        'shape. Run init again, or remove the init_cfg to start from random weights'
                    )
        super().init_weights()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.features(x))
