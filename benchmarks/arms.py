"""The models that the benchmark times, and a real training step of each."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope

from expand_mm.algebra.fitted import marks
from expand_mm.algebra.fitted.decay import Bound
from expand_mm.algebra.fitted.stepping import chains_of
from expand_mm.algebra.model import expansions
from expand_mm.plugin.models.layout import lay_out
from expand_mm.stock import our_config, stock_path
from expand_mm.studies.sweep.checks import build
from expand_mm.studies.sweep.stock_models import random_batch, small_model_config

from .kernels import count_kernels
from .muon import Muon


@dataclass(frozen=True)
class Workload:
    """Each arm takes ``rounds`` turns. Refits are averaged over a run of ``steps`` steps."""

    name: str
    config: Path
    batch: int
    size: tuple[int, int]
    rounds: int
    steps: int = 5000

    def __str__(self) -> str:
        return f'{self.name}, {self.batch}x{self.size[1]}x{self.size[0]}'


RETINANET = stock_path('mmdet', 'configs/retinanet/retinanet_r50_fpn_1x_coco.py')
WORKLOADS = [
    Workload('bccd/resnet', our_config('bccd/resnet.py'), 4, (120, 160), rounds=100, steps=624),
    Workload('camvid/unet_short', our_config('camvid/unet_short.py'), 4, (80, 64), rounds=100, steps=1000),
    Workload('YOLO-LITE', our_config('voc/yolo_lite.py'), 32, (224, 224), rounds=15),
    Workload('U-Net', our_config('cityscapes/unet_w16.py'), 4, (256, 256), rounds=15),
    Workload('YOLOX-nano', our_config('voc/yolox_nano.py'), 8, (416, 416), rounds=7),
    Workload('RTMDet-tiny', our_config('voc/rtmdet_tiny.py'), 8, (640, 640), rounds=3),
    Workload('RetinaNet-R50', RETINANET, 2, (608, 800), rounds=3),
]


class Arm:
    """A config's model and optimizer, in the layout that the config gives them: plain, expanded or under Muon."""

    def __init__(self, load: Workload, device: str, amp: bool, scheme: str | None = None, muon: bool = False) -> None:
        cfg = Config.fromfile(load.config)
        init_default_scope(cfg.default_scope)
        self.device = device
        self.amp = amp
        self.model = build(small_model_config(cfg), {'type': scheme} if scheme else None).to(device).train()
        self.model.data_preprocessor.size = load.size  # Only a segmentor pads to this.
        lay_out(self.model, cfg)
        for name in expansions(self.model):  # A run from scratch adds decay. This one is too slow to change the work.
            marks.bound_memory(self.model.get_submodule(name), Bound(1e6, 1e6))
        if muon:
            cfg.optim_wrapper.optimizer = {'type': Muon, 'weight_decay': 0.05}
        cfg.optim_wrapper.optimizer.lr = 1e-7  # keeps the weights, and so the work, the same from step to step
        self.wrapper = build_optim_wrapper(self.model, cfg.optim_wrapper)
        self.batch = random_batch(cfg.default_scope, load.size, load.batch)
        self.update_seconds = 0.0
        update = self.wrapper.step

        def timed_update(**options: Any) -> None:
            start = time.perf_counter()
            update(**options)
            self.update_seconds = time.perf_counter() - start

        self.wrapper.step = timed_update

    def step(self, number: int | None = None) -> tuple[float, float]:
        """The seconds of a whole step and of its update. ``number`` decides whether chains sample and refit."""
        self._set_step(number)
        batch = copy.deepcopy(self.batch)
        start = self._clock()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.amp):
            self.model.train_step(batch, self.wrapper)
        return self._clock() - start, self.update_seconds

    def update_kernels(self, number: int | None = None) -> int:
        """The kernels that the optimizer's step would launch on a GPU, where torch's own take many tensors at once."""
        optimizer = self.wrapper.optimizer
        for group in optimizer.param_groups:
            group['foreach'] = True
            for parameter in group['params']:
                parameter.grad = torch.ones_like(parameter) if parameter.requires_grad else None
        self._set_step(number)
        return count_kernels(optimizer.step)

    def _set_step(self, number: int | None) -> None:
        if number is not None:
            for chains in chains_of(self.wrapper.optimizer):
                chains.step = number

    def state_bytes(self) -> int:
        """What the optimizer and the chains hold between steps."""
        states = self.wrapper.optimizer.state.values()
        values = [value for state in states for value in [*state.values(), *state.get('expand_mm', {}).values()]]
        return sum(value.nbytes for value in values if torch.is_tensor(value))

    def _clock(self) -> float:
        if self.device == 'cuda':
            torch.cuda.synchronize()
        return time.perf_counter()
