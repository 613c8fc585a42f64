"""A bound on how long a weight remembers its moves.

Weight decay makes a weight a running average of its moves. The best time constant of that average is about the same in
epochs on any data set (Wang and Aitchison, 2024), so a recipe that was tuned on a large one hardly decays on a small
one. A chain fits fast enough to learn such a set by heart. The rule therefore adds the decay that the optimizer lacks.
"""

from __future__ import annotations

from collections.abc import Mapping

from torch import Tensor
from torch.optim import Optimizer

from ..options import DecayEpochs
from . import groups

# The longest time constant of a run from random weights, in epochs, unless the user sets another.
EPOCHS = 5
# An epoch of a few images is a step or two, and an average over so few steps is mostly noise.
FEWEST_STEPS = 200


def epochs_of(setting: DecayEpochs) -> float | None:
    if setting == 'auto':
        return EPOCHS
    return setting


def time_constant(epochs: float, steps_per_epoch: float) -> float:
    """In steps of the optimizer, at its highest rate."""
    return max(epochs * steps_per_epoch, FEWEST_STEPS)


def lacking(optimizer: Optimizer, time_constants: Mapping[Tensor, float], highest_rate: float) -> dict[Tensor, float]:
    """The share of each weight that this step must take off, beyond what the optimizer's own decay does.

    Args:
        optimizer: The optimizer that is taking the step.
        time_constants: Each weight's bound, in steps. Other weights lack nothing.
        highest_rate: The highest `groups.rate_of` so far. Like the optimizer's own decay, this one follows the rate.
    """
    shares: dict[Tensor, float] = {}
    if not time_constants or not highest_rate:
        return shares
    usual_decay = groups.usual_decay(optimizer)
    for group in optimizer.param_groups:
        pace = groups.rate_of(group) / highest_rate
        decay_mult = groups.decay_mult(group, usual_decay)
        own = groups.own_decay(optimizer, group)
        for weight in group['params']:
            if weight.ndim > 1 and (steps := time_constants.get(weight)):
                shares[weight] = max(pace / steps * decay_mult - own, 0.0)
    return shares
