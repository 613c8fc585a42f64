"""The default method's rule. ``docs/method.md`` gives the reasons, and ``chains.py`` applies it.

For a layer with the weight ``W`` and the gradient ``G``, one step is:

1. ``C``, the running covariance of the patches of ``G``, gives the input frame ``P = (C + δI) ** (-1/4)``, as in
   Shampoo (Gupta et al., 2018).
2. The main factor's gradient is ``patches(G) P``, tapered if the kernel is large, and scaled by `Pace`.
3. The user's optimizer moves the main factor by ``M``. SGD's momentum looks ahead, as Nesterov's does.
4. The output frame ``Q = (M Mᵀ) ** (-1/2)`` orthogonalises that move, as Muon does (Jordan et al., 2024). It is scaled
   so that ``Q M`` is as long as ``M``.
5. ``W`` moves by ``overlap(Q M P)``.

Nothing here reads a value back from the device: a gradient that is missing, zero or not finite is masked out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .roots import inverse_root

# How much of a running mean each new value leaves. The response follows the frames, so it must forget sooner.
DECAY = 0.95
RESPONSE_DECAY = 0.75
# Input directions with less than this share of the mean energy are not sped up any further.
DAMPING = 0.01
# Refits come twice for each doubling of the step count, until they are this far apart.
LONGEST_GAP = 64
SAMPLES_PER_REFIT = 8
# A move's directions are evened out down to this share of its energy. Weaker ones are mostly rounding noise.
WEAKEST_DIRECTION = 1e-4
# An orthogonalised move's directions differ in energy by at most this ratio. Going further costs rounds for nothing.
EVENNESS = 0.45
# The shortest step is the median layer's longest plain one. An orthogonalised move is spread over all directions, so
# it bears more: that floor is raised up to this many times, but not past this share of the weight's first norm.
LIFT = 4.0
LIFTED = 0.035
# The longest step, momentum included, as a share of the weight's first norm.
CAP = 0.2
# A gradient counts as at most this many times its running mean, so that a layer that wakes up does not jump.
SPIKE = 3.0
# A gradient is enlarged at most this many times, so that a dead layer's rounding noise stays small.
MAX_BOOST = 100.0
# Steps are measured against at least this norm for each filter: half of what torch's default initialisation gives.
SMALLEST_FILTER = 0.3


# Step 1: the input frame.


def schedule(step: int) -> tuple[bool, bool]:
    """Whether this step refits the input frames, and whether it samples the gradient."""
    gap = min(max(2 ** step.bit_length() // 4, 1), LONGEST_GAP)
    sampling_gap = max(gap // SAMPLES_PER_REFIT, 1)
    return step % gap == 0, step % sampling_gap == 0


def covariance(rows: Tensor) -> Tensor:
    """``[layers, blocks, size, size]`` for a stack's patches, with a mean diagonal of one in each layer."""
    products = rows.mT @ rows
    return products / products.diagonal(0, 2, 3).mean((1, 2)).view(-1, 1, 1, 1)


def input_frame(covariances: Tensor, samples: Tensor) -> Tensor:
    """``(C + δI) ** (-1/4)``, with a mean square eigenvalue of one. Few samples give a frame near the identity."""
    size = covariances.shape[-1]
    eye = torch.eye(size, dtype=covariances.dtype, device=covariances.device)
    damping = DAMPING + 1 / (samples + 1)
    damped = covariances + damping.view(-1, 1, 1, 1) * eye
    bound = torch.linalg.matrix_norm(damped, keepdim=True)
    root, _ = inverse_root(damped / bound, order=4, smallest=DAMPING / size, goal=0.99)
    frame = (root + root.mT) * bound**-0.25
    mean_square = frame.square().sum(-1, keepdim=True).mean((1, 2), keepdim=True)
    return frame * mean_square.rsqrt()


# Step 2: the length of the gradient.


@dataclass(frozen=True)
class Pace:
    """What sets the length of each layer's step. Each field has one entry for each layer, and changes in place."""

    reference: Tensor  # the norm that steps are measured against
    latest: Tensor  # the length of the latest valid gradient
    mean: Tensor  # the running mean of that length
    peak: Tensor  # the highest that mean has been, over the reference
    steps: Tensor  # the number of valid gradients
    response: Tensor  # the running mean of how much the input frame, there and back, lengthens a gradient

    def observe(self, lengths: Tensor, valid: Tensor) -> None:
        """Count the shorter of each two gradients in a row, so that one bad batch leaves no trace."""
        first = self.steps == 0
        sustained = torch.where(first, lengths, torch.minimum(lengths, self.latest))
        average(self.mean, sustained, weight_of(self.steps, valid))  # The second gradient replaces the first.
        share = self.mean / self.reference
        self.peak.copy_(torch.where(self.steps < 2, share, torch.maximum(self.peak, share)))
        self.latest.copy_(torch.where(valid, lengths, self.latest))
        self.steps.add_(valid)

    def gains(self, lengths: Tensor, base_rate: float) -> Tensor:
        """What to multiply each main factor's gradient by.

        Args:
            lengths: The length of each weight's gradient.
            base_rate: The farthest that a steady gradient of length one has moved a weight in a step.
        """
        rate = max(base_rate, math.ulp(1))  # An optimizer may have no rate.
        peak = self._median_peak()
        floor = torch.maximum(peak, (LIFT * peak).clamp(max=LIFTED / rate))
        target = torch.maximum(self.mean / self.reference, floor).clamp(max=CAP / rate)
        counted = torch.maximum(self.mean, lengths / SPIKE)
        boost = (target * self.reference / counted).nan_to_num(1).clamp(max=MAX_BOOST)
        return boost / self.response

    def _median_peak(self) -> Tensor:
        """Over the layers that have had a gradient. ``nanmedian`` would wait for the host."""
        ascending = self.peak.sort().values
        idle = (self.peak == 0).sum()
        middle = (idle + len(ascending) - 1) // 2
        return ascending.index_select(0, middle.view(1))


def reference_norm(weight: Tensor) -> Tensor:
    """The norm that a layer's steps are measured against: its first one, unless the weight starts near zero."""
    return weight.norm().clamp(min=SMALLEST_FILTER * len(weight) ** 0.5)


# Step 3: the optimizer's move.


@dataclass(frozen=True)
class HeavyBall:
    """The settings of a group that SGD moves with classical momentum."""

    rate: float
    momentum: float
    decay: float


def look_ahead(moves: list[Tensor], mains: list[Tensor], gradients: list[Tensor], balls: Sequence[HeavyBall]) -> None:
    """Make each move of SGD with classical momentum the one that Nesterov's would have been, in place.

    The first is ``-rate * buffer``, and the second ``-rate * (momentum * buffer + gradient + decay * main)``.
    It overwrites ``gradients``.
    """
    torch._foreach_mul_(moves, [ball.momentum for ball in balls])
    torch._foreach_mul_(gradients, [ball.rate for ball in balls])
    torch._foreach_sub_(moves, gradients)
    if any(ball.decay for ball in balls):
        torch._foreach_sub_(moves, torch._foreach_mul(mains, [ball.rate * ball.decay for ball in balls]))


# Step 4: the output frame. Step 5 is `Frames.product`.


def output_frames(grams: Tensor) -> Tensor:
    """For each ``M Mᵀ`` of a batch, the matrix that orthogonalises ``M`` and keeps its length. No move gives zero."""
    tiny = torch.finfo(grams.dtype).tiny
    unit = grams / _trace(grams).clamp(min=tiny)  # The norm below squares the entries, which may be very small.
    bound = torch.linalg.matrix_norm(unit, keepdim=True).clamp(min=tiny)
    root, rest = inverse_root(unit / bound, order=2, smallest=WEAKEST_DIRECTION, goal=EVENNESS)
    energy_gain = _trace(rest) * bound
    return root * energy_gain.rsqrt().nan_to_num(posinf=0)


# Running means, and other small helpers.


def weight_of(count: Tensor, valid: Tensor, decay: float = DECAY) -> Tensor:
    """What each layer's ``count``-th value weighs in its running mean. One that is not valid weighs nothing."""
    return count.reciprocal().clamp(1 - decay, 1) * valid


def average(mean: Tensor, value: Tensor, weight: Tensor) -> None:
    """Move each layer's running mean towards its value."""
    mean.lerp_(value.nan_to_num(0, 0, 0), weight.view(-1, *[1] * (mean.ndim - 1)))


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, 1, 2).sum(1).view(-1, 1, 1)
