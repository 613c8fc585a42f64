"""Inverse roots of symmetric matrices by a coupled Newton iteration.

The iteration is that of Guo and Higham, "A Schur-Newton method for the matrix p-th root and its inverse" (2006), with
coefficients that change from round to round. It takes only matrix products. ``eigh`` can fail to converge, and on a
GPU is slow and waits for the host.
"""

from __future__ import annotations

import functools

import torch
from torch import Tensor

# A round that aimed at smaller eigenvalues than this would take the largest ones too near zero for float32.
LOWEST_AIM = 0.01


def inverse_root(matrices: Tensor, order: int, smallest: float, goal: float) -> tuple[Tensor, Tensor]:
    """A positive multiple of ``matrices ** (-1 / order)``, and the ``rest``, which is ``root ** order @ matrices``.

    Args:
        matrices: A batch of positive semi-definite matrices, with no eigenvalue above one.
        order: 2 or 4.
        smallest: The smallest eigenvalue that matters. Those below are raised by a bounded factor.
        goal: The least ratio between two eigenvalues of ``rest``, of those that matter.
    """
    eye = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    root = None
    rest = matrices
    for slope in _slopes(order, smallest, goal):
        turn = torch.add(eye, rest, alpha=-slope)
        root = turn if root is None else root @ turn
        half_power = turn if order == 2 else turn @ turn
        rest = half_power @ rest @ half_power
    assert root is not None
    return root, rest


@functools.cache
def _slopes(order: int, smallest: float, goal: float) -> list[float]:
    """For each round, the ``s`` with which ``x (1 - s x) ** order`` narrows the eigenvalues' range the most."""
    slopes = []
    low = smallest  # the lower end of the range, as a share of the upper end
    high = 1.0
    while low < goal:
        aim = max(low, LOWEST_AIM)
        slope = (1 - aim ** (1 / order)) / (1 - aim ** (1 + 1 / order))  # maps both ends to one value
        slopes.append(slope / high)
        at_peak = 1 / (slope * (order + 1))
        peak = at_peak * (1 - slope * at_peak) ** order
        low = low * (1 - slope * low) ** order / peak
        high *= peak
    return slopes
