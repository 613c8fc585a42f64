"""The plain net with the weight decay that the default method adds, to tell that decay's gain from the chains'."""

from __future__ import annotations

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import Tensor, nn
from torch.optim import Optimizer

from expand_mm.algebra.fitted import decay, groups
from expand_mm.plugin.engine.epochs import steps_per_epoch


@HOOKS.register_module()
class PlainDecay(Hook):
    """Shrinks every conv's weight after each step of the optimizer, as a chain's would be."""

    def __init__(self) -> None:
        self.highest_rate = 0.0
        self.bounds: dict[Tensor, decay.Bound] = {}

    def before_train(self, runner: Runner) -> None:
        steps = steps_per_epoch(runner)
        bound = decay.bound_for('auto', steps) if steps else None
        assert bound is not None
        weights = [layer.weight for layer in runner.model.modules() if isinstance(layer, nn.Conv2d)]
        self.bounds = dict.fromkeys(weights, bound)
        runner.optim_wrapper.optimizer.register_step_post_hook(self.shrink)

    def shrink(self, optimizer: Optimizer, *_: object) -> None:
        rate = groups.rate_in_force(optimizer, self.bounds)
        if rate > self.highest_rate:  # the warm-up
            self.highest_rate = rate
            return
        for weight, share in decay.lacking(optimizer, self.bounds, self.highest_rate).items():
            weight.data.mul_(1 - share)
