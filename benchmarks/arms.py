"""The models that the benchmarks time, and one training or inference step of each."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from torch import Tensor, nn

import expand_mm
from expand_mm.algebra.compose import run_chain
from expand_mm.algebra.model import expanded_layers
from expand_mm.engine.hook import clip_as_plain
from expand_mm.stock import our_config
from expand_mm.sweep.checks import build
from expand_mm.sweep.stock_models import random_batch, small_model_config

Step = Callable[[], object]


@dataclass(frozen=True)
class Workload:
    """With ``whole``, a step is a real ``train_step``. Otherwise it leaves out the labels and the heads' losses."""

    name: str
    config: str
    batch: int
    size: int
    whole: bool = False

    def __str__(self) -> str:
        return f'{self.name} {self.batch}x{self.size}²'


YOLO_LITE = Workload('YOLO-LITE', 'voc/yolo_lite.py', 32, 224)
UNET = Workload('U-Net', 'cityscapes/unet_w16.py', 4, 256)
YOLOX = Workload('YOLOX-nano', 'voc/yolox_nano.py', 8, 416, whole=True)
RTMDET = Workload('RTMDet-tiny', 'voc/rtmdet_tiny.py', 8, 640, whole=True)


class Arm:
    """A shipped config's model and optimizer: plain, expanded, or run as the literal chain."""

    def __init__(
        self,
        load: Workload,
        device: str,
        amp: bool,
        scheme: str | None = None,
        r: float = 4,
        channels_last: bool = False,
        literal: bool = False,
    ) -> None:
        cfg = Config.fromfile(our_config(load.config))
        init_default_scope(cfg.default_scope)
        self.load, self.device, self.amp = load, device, amp
        self.model = build(small_model_config(cfg), {'type': scheme, 'r': r} if scheme else None).to(device)
        if literal:
            for layer in expanded_layers(self.model).values():
                vars(layer)['forward'] = _literal_forward(layer)
        if channels_last:
            self.model.to(memory_format=torch.channels_last)
        # A tiny rate keeps the weights, and so the work, the same from step to step.
        cfg.optim_wrapper.optimizer.lr = 1e-7
        self.optimizer = build_optim_wrapper(self.model, cfg.optim_wrapper)
        clip_as_plain(self.optimizer)
        self.images = torch.randn(load.batch, 3, load.size, load.size, device=device)
        self.batch = random_batch('mmdet', load.size, load.batch) if load.whole else None

    def train(self) -> None:
        if not self.model.training:
            self.model.train()
        with torch.autocast(self.device, enabled=self.amp):
            if self.batch is not None:
                self.model.train_step(copy.deepcopy(self.batch), self.optimizer)
                return
            output = self.model(self.images, mode='tensor')
            loss = (output if isinstance(output, Tensor) else output[0][0]).square().mean()
        self.optimizer.update_params(loss)

    @torch.no_grad()
    def infer(self) -> None:
        if self.model.training:
            self.model.eval()
        with torch.autocast(self.device, enabled=self.amp):
            self.model(self.images, mode='tensor')

    def factor_bytes(self) -> int:
        """What the factors, their gradients and their optimizer state hold, beyond what plain weights would."""
        layers = expanded_layers(self.model).values()
        added = sum(layer.expansion.chain.numel - layer.expansion.chain.weight_numel for layer in layers)
        moments = 2 if isinstance(self.optimizer.optimizer, torch.optim.AdamW) else 1
        return 4 * added * (2 + moments)


def _literal_forward(layer: Any) -> Callable[[Tensor], Tensor]:
    """Feature maps pass through every factor, as in the paper's code."""
    chain = layer.expansion.chain
    strides = [layer.stride if index == chain.strided else (1, 1) for index in range(len(chain.kernels))]

    def forward(x: Tensor) -> Tensor:
        x = run_chain(nn.functional.pad(x, layer._reversed_padding_repeated_twice), expand_mm.factors(layer), strides)
        return x if layer.bias is None else x + layer.bias[:, None, None]

    return forward
