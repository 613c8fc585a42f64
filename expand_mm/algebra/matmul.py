"""The matrix product behind every composition.

On a CPU, a large one runs in oneDNN, through the operator that ``torch.compile`` uses for linear layers.
It takes the widest vector units of any processor, and torch's ordinary product (MKL) only those of Intel's.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

# The multiplications from which oneDNN's speed repays its larger cost per call.
ONEDNN_FROM = 2**23


def without_autocast(device: torch.device) -> torch.autocast:
    """torch refuses even to turn autocast off on a device that has none, such as ``meta``."""
    try:
        return torch.autocast(device.type, enabled=False)
    except RuntimeError:
        return torch.autocast('cpu', enabled=False)


def multiply(left: Tensor, right: Tensor, live: bool) -> Tensor:
    """Multiply two stacks of matrices. Tracers, for which ``live`` is false, get the ordinary product."""
    # Unlike `bmm`, `mm` gives each gradient its operand's layout, and uses all threads on one matrix.
    left, right = left.squeeze(0), right.squeeze(0)
    large = live and left.ndim == 2 and left.numel() * right.shape[1] >= ONEDNN_FROM
    if large and left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return _Product.apply(left, right)
    return left @ right


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return torch.ops.mkldnn._linear_pointwise(_by_rows(left), _by_rows(right).T, None, 'none', [], '')

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (left, right), (gradient,) = ctx.saved_tensors, gradients
        return _thrifty(gradient, right.T), _thrifty(left.T, gradient)


def _thrifty(left: Tensor, right: Tensor) -> Tensor:
    """The product, turned so that the larger operand is read in the order in which it is stored."""
    larger = left if left.numel() > right.numel() else right
    return _Product.apply(left, right) if larger.is_contiguous() else _Product.apply(right.T, left.T).T


def _by_rows(matrix: Tensor) -> Tensor:
    """As ``contiguous``, but twice as fast: shuffling one pixel's channels is torch's vectorised transposition."""
    if matrix.is_contiguous():
        return matrix
    pixel = matrix.T.reshape(1, 1, 1, -1).permute(0, 3, 1, 2)
    return torch.channel_shuffle(pixel, matrix.shape[1]).view(matrix.shape)
