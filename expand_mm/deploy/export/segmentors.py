"""What both forms of graph need of a segmentor."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from torch import Tensor, nn

from ...support.errors import ExpandError


class Logits(nn.Module):
    """A segmentor's logits at its input's size, with the best class as the highest one."""

    def __init__(self, model: BaseModel) -> None:
        super().__init__()
        if type(model).__name__ != 'EncoderDecoder':
            raise ExpandError(f'export takes an EncoderDecoder as a segmentor; this is a {type(model).__name__}')
        self.model = model
        self.classes = max(model.out_channels, 2)
        test_cfg = model.test_cfg or {}
        self.slides = test_cfg.get('mode') == 'slide'
        self.window: tuple[int, int] = tuple(test_cfg.get('crop_size', ()))  # height and width, as is the stride
        self.stride: tuple[int, int] = tuple(test_cfg.get('stride', ()))
        _free_upsampling(model)

    def forward(self, x: Tensor) -> Tensor:
        logits = self.resize(self.model(x, mode='tensor'), x.shape[2], x.shape[3])
        if self.model.out_channels > 1:
            return logits
        threshold = self.model.decode_head.threshold  # on the sigmoid of the one channel
        return torch.cat([logits * 0 + math.log(threshold / (1 - threshold)), logits], 1)

    def resize(self, logits: Tensor, height: int | Tensor, width: int | Tensor) -> Tensor:
        return F.interpolate(logits, (height, width), mode='bilinear', align_corners=self.model.align_corners)


def _free_upsampling(model: nn.Module) -> None:
    """mmseg's own layer turns its factor into a size, which a trace would fix."""
    from mmseg.models.utils import Upsample

    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Upsample) and not layer.size:
                setattr(parent, name, nn.Upsample(None, layer.scale_factor, layer.mode, layer.align_corners))
