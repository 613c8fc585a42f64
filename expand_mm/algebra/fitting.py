"""The rule that fits the frames and sets the length of a step. ``docs/method.md`` gives the reasons.

Nothing here reads a value back from the device: a gradient that is missing, zero or not finite is masked out.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from .frames import Frames

# How much of a running mean each new value leaves. The response follows the frames, so it must forget sooner.
DECAY, RESPONSE_DECAY = 0.95, 0.75
# Directions with less than this share of the mean energy are not sped up any further.
DAMPING = 0.01
# The longest step, momentum included, as a share of the weight's first norm.
CAP = 0.2
# A gradient counts as at most this many times its running mean, and is enlarged at most this many times.
SPIKE, MAX_BOOST = 3.0, 100.0
# Steps are measured against at least this norm for each filter: half of what torch's default initialisation gives.
SMALLEST_FILTER = 0.3
# Refits come twice for each doubling of the step count, until they are this far apart.
LONGEST_GAP, SAMPLES_PER_REFIT = 64, 8


def schedule(step: int) -> tuple[bool, bool]:
    """Whether this step refits the frames, and whether it samples the gradient."""
    gap = min(max(2 ** step.bit_length() // 4, 1), LONGEST_GAP)
    return step % gap == 0, step % max(gap // SAMPLES_PER_REFIT, 1) == 0


def sample(frames: Frames, unit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For gradients of length one: each axis's covariance with the other whitened, and the length of SGD's step."""
    squared = Frames(frames.chain, frames.inputs @ frames.inputs, frames.outputs @ frames.outputs)
    white_outputs = frames.patches(squared.mix_outputs(unit))
    white_inputs = squared.mix_inputs(frames.patches(unit))
    rows = frames.input_rows(white_outputs), frames.output_rows(white_inputs)
    inputs, outputs = (_unit_diagonal(each.mT @ each) for each in rows)
    return inputs, outputs, norms(squared.mix_outputs(frames.overlap(frames.taper(white_inputs))))


def fit(covariance: Tensor, samples: Tensor) -> Tensor:
    """The frame ``(C + δI)^(-1/4)``, with a mean square eigenvalue of one.

    A Newton iteration finds it, since ``eigh`` can fail to converge, and on a GPU is slow and waits for the host.
    """
    eye = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    damped = covariance + (DAMPING + 1 / (samples + 1)).view(-1, 1, 1, 1) * eye
    largest = torch.linalg.matrix_norm(damped, keepdim=True)  # a bound on the eigenvalues
    rest, frame = damped / largest, eye * largest**-0.25
    for constant, slope in _rounds(len(eye)):  # `rest` stays `frame^4 @ damped`, and approaches the identity.
        turn = torch.add(constant * eye, rest, alpha=-slope)
        frame, square = frame @ turn, turn @ turn
        rest = square @ rest @ square
    frame = frame + frame.mT
    return frame * frame.square().sum(-1, keepdim=True).mean((1, 2), keepdim=True).rsqrt()


@functools.cache
def _rounds(size: int) -> list[tuple[float, float]]:
    """Coefficients of ``x (a - b x)^4``, each of which takes the eigenvalues' range ``[low, 1]`` closest to one."""
    low, rounds = DAMPING / size, []
    while low < 0.99:
        edge = max(low, 0.01)  # Aiming lower would take the largest eigenvalues too near zero for float32.
        slope = (1 - edge**0.25) / (1 - edge**1.25)
        scale = (0.2 / slope * 0.8**4) ** -0.25
        rounds.append((scale, scale * slope))
        low *= (scale - scale * slope * low) ** 4
    return rounds


def gains(pace: dict[str, Tensor], length: Tensor, base_rate: float) -> Tensor:
    """What to multiply each main factor's gradient by, given the length of each weight's gradient."""
    share = pace['mean'] / pace['reference']
    pace['peak'].copy_(torch.maximum(pace['peak'], share))
    floor = pace['peak'].where(pace['steps'] > 0, torch.nan).nanquantile(0.5).nan_to_num()
    target = torch.maximum(share, floor).clamp(max=CAP / base_rate if base_rate else torch.inf)
    boost = target * pace['reference'] / torch.maximum(pace['mean'], length / SPIKE)
    return boost.nan_to_num(1.0).clamp(max=MAX_BOOST) / pace['response']


def reference(weights: Tensor) -> Tensor:
    """The norm that steps are measured against: the first one, unless the weight starts near zero."""
    return norms(weights).clamp(min=SMALLEST_FILTER * weights.shape[1] ** 0.5)


def average(mean: Tensor, value: Tensor, count: Tensor, valid: Tensor, decay: float = DECAY) -> None:
    """Move a running mean towards its ``count``-th value, for the layers where that is valid."""
    weight = count.reciprocal().clamp(1 - decay, 1) * valid
    mean.lerp_(value.nan_to_num(0, 0, 0), weight.view(-1, *[1] * (mean.ndim - 1)))


def norms(stack: Tensor) -> Tensor:
    return torch.linalg.vector_norm(stack, dim=(1, 2, 3))


def _unit_diagonal(covariance: Tensor) -> Tensor:
    return covariance / covariance.diagonal(0, 2, 3).mean((1, 2)).view(-1, 1, 1, 1)
