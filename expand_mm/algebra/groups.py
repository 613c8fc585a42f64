"""What the rule reads from an optimizer's parameter groups. It never writes to them."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.optim import SGD, Optimizer

from . import marks

# A momentum of one or more never settles. It counts as this.
HIGHEST_MOMENTUM = 0.99


@dataclass(frozen=True)
class HeavyBall:
    """The settings of a group that SGD moves with classical momentum."""

    rate: float
    momentum: float
    decay: float


def rate_in_force(optimizer: Optimizer, weights: Container[Tensor]) -> float:
    """How far a steady gradient of length one moves the fastest of ``weights`` in this step."""
    highest = 0.0
    for group in optimizer.param_groups:
        if any(parameter in weights for parameter in group['params']):
            momentum = min(group.get('momentum') or 0, HIGHEST_MOMENTUM)
            highest = max(highest, float(group.get('lr') or 0) / (1 - momentum))
    return highest


def vectors_under_sgd(optimizer: Optimizer, weights: Sequence[Tensor]) -> list[list[Tensor]]:
    """For each weight, the vectors of its layer and of the norm after it, if plain SGD holds them beside it."""
    held = set()
    if type(optimizer) is SGD:
        held = {parameter for group in optimizer.param_groups for parameter in group['params']}
    found = []
    for weight in weights:
        own = [vector for vector in marks.vectors_of(weight) if vector in held]
        found.append([vector for vector in own if (vector.device, vector.dtype) == (weight.device, weight.dtype)])
        held.difference_update(own)  # Layers may share a bias.
    return found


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
