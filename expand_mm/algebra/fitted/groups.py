"""What the rule reads from an optimizer's parameter groups. It never writes to them."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from torch import Tensor
from torch.optim import SGD, Optimizer

from .rule import HeavyBall

Group = Mapping[str, Any]  # an optimizer's settings, whose keys are its own

# A momentum of one or more never settles. It counts as this.
HIGHEST_MOMENTUM = 0.99


def rate_of(group: Group) -> float:
    """How far a steady gradient of length one moves the group's parameters in this step."""
    momentum = min(group.get('momentum') or 0, HIGHEST_MOMENTUM)
    return float(group.get('lr') or 0) / (1 - momentum)


def rate_in_force(optimizer: Optimizer, weights: Container[Tensor]) -> float:
    """The rate of the fastest of ``weights``."""
    highest = 0.0
    for group in optimizer.param_groups:
        if any(parameter in weights for parameter in group['params']):
            highest = max(highest, rate_of(group))
    return highest


def own_decay(optimizer: Optimizer, group: Group) -> float:
    """The share of a weight that the optimizer takes off in this step. SGD's decay goes through its momentum."""
    if isinstance(optimizer, SGD):
        return _weight_decay(group) * rate_of(group) * (1 - group['dampening'])
    return _weight_decay(group) * float(group.get('lr') or 0)


def usual_decay(optimizer: Optimizer) -> float:
    """The optimizer's ``weight_decay``, or the highest of its groups' if only those name one."""
    return _weight_decay(optimizer.defaults) or max(map(_weight_decay, optimizer.param_groups))


def decay_mult(group: Group, usual: float) -> float:
    """How much of the usual decay the user wants on this group, up to all of it."""
    if not usual:
        return 1.0
    return min(_weight_decay(group) / usual, 1.0)


def _weight_decay(group: Group) -> float:
    return float(group.get('weight_decay') or 0)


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
