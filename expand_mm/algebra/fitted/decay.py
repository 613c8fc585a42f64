"""A bound on how long a weight remembers its moves.

Weight decay makes a weight a running average of its moves. The best time constant of that average is about the same in
epochs on any data set (Wang and Aitchison, 2024), so a recipe that was tuned on a large one hardly decays on a small
one. A chain fits fast enough to learn such a set by heart. The rule therefore adds the decay that the optimizer lacks.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor
from torch.optim import Optimizer

from ..options import DecayEpochs
from . import groups

# The time constant that a run from random weights gets, in epochs, unless the user sets another.
EPOCHS = 5
# mmdet's recipes have 7 to 11 epochs of COCO. One that has at most this many was tuned for its data, and stays.
TUNED_EPOCHS = 12
# An epoch of a few images is a step or two, and an average over so few steps is mostly noise.
FEWEST_STEPS = 200


class Bound(NamedTuple):
    """Time constants, in steps of the optimizer at its highest rate."""

    wanted: float
    tolerated: float  # An optimizer whose own is no longer than this gets nothing added.


def bound_for(setting: DecayEpochs, steps_per_epoch: float, averaged_steps: float = 0) -> Bound | None:
    """None leaves the decay to the optimizer.

    Args:
        setting: The user's ``decay_epochs``.
        steps_per_epoch: How many steps show each training pixel once.
        averaged_steps: Over how many steps the run averages its weights. Weights that forget sooner would cancel in
            that average, which would then not fit the averaged statistics of the norm layers.
    """
    if setting is None:
        return None
    if setting == 'auto':
        wanted = max(EPOCHS * steps_per_epoch, FEWEST_STEPS, averaged_steps)
        return Bound(wanted, max(TUNED_EPOCHS * steps_per_epoch, wanted))
    wanted = max(setting * steps_per_epoch, FEWEST_STEPS)
    return Bound(wanted, wanted)


def lacking(optimizer: Optimizer, bounds: Mapping[Tensor, Bound], highest_rate: float) -> dict[Tensor, float]:
    """The share of each weight that this step must take off, beyond what the optimizer's own decay does.

    Args:
        optimizer: The optimizer that is taking the step.
        bounds: Each weight's. Other weights lack nothing.
        highest_rate: The highest `groups.rate_of` so far. Like the optimizer's own decay, this one follows the rate.
    """
    shares: dict[Tensor, float] = {}
    if not bounds or not highest_rate:
        return shares
    usual_decay = groups.usual_decay(optimizer)
    for group in optimizer.param_groups:
        pace = groups.rate_of(group) / highest_rate * groups.decay_mult(group, usual_decay)
        own = groups.own_decay(optimizer, group)
        for weight in group['params']:
            bound = bounds.get(weight) if weight.ndim > 1 else None
            if bound and own < pace / bound.tolerated:
                shares[weight] = pace / bound.wanted - own
    return shares
