"""What mixed precision does when a forward pass overflows, on a CPU."""

import torch
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapper
from mmengine.registry import HOOKS, OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module(force=True)
class SkipsLikeAScaler(OptimWrapper):
    def step(self, **options):
        gradients = [p.grad for group in self.optimizer.param_groups for p in group['params'] if p.grad is not None]
        if all(gradient.isfinite().all() for gradient in gradients):
            super().step(**options)


@HOOKS.register_module(force=True)
class Overflows(Hook):
    """Multiplies what the second batch norm is given, in these steps."""

    def __init__(self, steps, factor):
        self.steps, self.factor = steps, factor

    def before_train(self, runner):
        norm = [layer for layer in runner.model.modules() if isinstance(layer, torch.nn.BatchNorm2d)][1]
        norm.register_forward_pre_hook(
            lambda _, inputs: inputs[0] * self.factor if norm.training and runner.iter in self.steps else None
        )


def overflowing(cfg, steps, factor=float('inf')):
    cfg.optim_wrapper.type = 'SkipsLikeAScaler'
    cfg.custom_hooks = [*cfg.get('custom_hooks', []), dict(type='Overflows', steps=list(steps), factor=factor)]
    return cfg
