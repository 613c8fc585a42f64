"""What the rule reads from an optimizer's parameter groups. It never writes to them."""

from __future__ import annotations

from collections.abc import Container

from torch import Tensor
from torch.optim import SGD, Optimizer

from .rule import HeavyBall

# A momentum of one or more never settles. It counts as this.
HIGHEST_MOMENTUM = 0.99


def rate_in_force(optimizer: Optimizer, weights: Container[Tensor]) -> float:
    """How far a steady gradient of length one moves the fastest of ``weights`` in this step."""
    highest = 0.0
    for group in optimizer.param_groups:
        if any(parameter in weights for parameter in group['params']):
            momentum = min(group.get('momentum') or 0, HIGHEST_MOMENTUM)
            highest = max(highest, float(group.get('lr') or 0) / (1 - momentum))
    return highest


def heavy_balls(optimizer: Optimizer) -> dict[Tensor, HeavyBall]:
    """The parameters whose move can be turned into Nesterov's. A subclass of SGD may step in any other way."""
    if type(optimizer) is not SGD:
        return {}
    found: dict[Tensor, HeavyBall] = {}
    for group in optimizer.param_groups:
        if group['momentum'] and not (group['nesterov'] or group['dampening'] or group['maximize']):
            settings = HeavyBall(float(group['lr']), group['momentum'], float(group['weight_decay']))
            found.update(dict.fromkeys(group['params'], settings))
    return found
