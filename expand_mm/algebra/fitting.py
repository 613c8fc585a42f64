"""The rule that fits the frames and sets the length of a step. ``docs/method.md`` gives the reasons.

Nothing here reads a value back from the device: a gradient that is missing, zero or not finite is masked out.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from .frames import Frames

DECAY = 0.95
DAMPING = 0.01
CAP = 0.2
SPIKE = 3.0
MAX_BOOST = 100.0
SMALLEST_ROW = 0.3
REFIT_DIV, REFIT_MAX, SAMPLES = 2, 32, 8
WHITEN, GRAFT, BOOST, FLOOR, POWER = 2, 0.0, 1.0, 1.0, 1.0
FRAME_SCALE = 1.0


def schedule(step: int) -> tuple[bool, bool]:
    """Whether this step refits the frames, and whether it samples the gradient."""
    gap = min(max(2 ** step.bit_length() // (2 * REFIT_DIV), 1), REFIT_MAX)
    return step % gap == 0, step % max(gap // SAMPLES, 1) == 0


def sample(frames: Frames, unit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For gradients of length one: each axis's covariance with the other whitened, and the length of SGD's step."""

    def outputs(tensor: Tensor) -> Tensor:
        return frames.mix_outputs(frames.mix_outputs(tensor, frames.outputs), frames.outputs)

    half = frames.mix_inputs(frames.patches(unit), frames.inputs)
    white = frames.mix_inputs(half, frames.inputs)
    if WHITEN == 2:
        sides = frames.input_rows(frames.patches(outputs(unit))), frames.output_rows(white)
    else:
        sides = frames.input_rows(frames.patches(frames.mix_outputs(unit, frames.outputs))), frames.output_rows(half)
    first, second = (_unit_diagonal(rows.mT @ rows) for rows in sides)
    step = outputs(frames.overlap(white))
    length = norms(step)
    if GRAFT:
        length = length * ((step * unit).flatten(1).sum(1) / length).clamp(min=0.05) ** GRAFT
    return first, second, length


def fit(covariance: Tensor, samples: Tensor) -> Tensor:
    """The frame ``(C + δI)^(-1/4)``, with a mean square eigenvalue of one."""
    eye = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    damped = covariance + (DAMPING + 1 / (samples + 1)).view(-1, 1, 1, 1) * eye
    largest = torch.linalg.matrix_norm(damped, keepdim=True)  # a bound on the eigenvalues
    rest, frame = damped / largest, eye * largest**-0.25
    for constant, slope in _rounds(len(eye)):  # `rest` stays `frame^4 @ damped`, and approaches the identity.
        turn = torch.add(constant * eye, rest, alpha=-slope)
        frame, square = frame @ turn, turn @ turn
        rest = square @ rest @ square
    frame = frame + frame.mT
    return frame * (frame.square().sum(-1, keepdim=True).mean((1, 2), keepdim=True).rsqrt() * FRAME_SCALE)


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
    floor = pace['peak'].where(pace['steps'] > 0, torch.nan).nanquantile(0.5).nan_to_num() * FLOOR
    target = (torch.maximum(share, floor) * BOOST).clamp(max=CAP / base_rate if base_rate else torch.inf)
    boost = target * pace['reference'] / torch.maximum(pace['mean'], length / SPIKE)
    return boost.nan_to_num(1.0).clamp(max=MAX_BOOST) / pace['response']


def reference(weights: Tensor) -> Tensor:
    """The norm that steps are measured against: the first one, unless the weight starts near zero."""
    return norms(weights).clamp(min=SMALLEST_ROW * weights.shape[1] ** 0.5)


def average(mean: Tensor, value: Tensor, count: Tensor, valid: Tensor, decay: float | None = None) -> None:
    """Move a running mean towards its ``count``-th value, for the layers where that is valid."""
    weight = count.reciprocal().clamp(1 - (decay or DECAY), 1) * valid
    mean.lerp_(value.nan_to_num(0, 0, 0), weight.view(-1, *[1] * (mean.ndim - 1)))


def norms(stack: Tensor) -> Tensor:
    return torch.linalg.vector_norm(stack, dim=(1, 2, 3))


def _unit_diagonal(covariance: Tensor) -> Tensor:
    return covariance / covariance.diagonal(0, 2, 3).mean((1, 2)).view(-1, 1, 1, 1)
