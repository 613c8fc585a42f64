"""The matrix product behind every composition, through the fastest kernel that rounds no input.

On a GPU that is the ordinary product, since a conv would round to TF32. On a CPU, a large one runs as a
1x1 conv: torch's convs (oneDNN) use the widest vector units, and its products (MKL) do so only on Intel's.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

# The multiplications from which a conv's speed repays its larger cost per call.
CONV_FROM = 2**24
# It changes nothing in a 1x1 conv, but without it torch hands a single thread's conv back to MKL.
DILATION = 2


def multiply(left: Tensor, right: Tensor, live: bool) -> Tensor:
    """Multiply two stacks of matrices. Tracers, for which ``live`` is false, get the ordinary product."""
    # Unlike `bmm`, `mm` gives each gradient its operand's layout, and uses all threads on one matrix.
    left, right = left.squeeze(0), right.squeeze(0)
    large = live and left.ndim == 2 and left.numel() * right.shape[1] >= CONV_FROM
    if not (large and left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return left @ right
    # oneDNN copies a conv's kernel and reads its image in place, so the larger matrix must be the image.
    return _times(left, right) if right.shape[1] <= 2 * len(left) else _WideProduct.apply(left.T, right)


class _WideProduct(torch.autograd.Function):
    """``first.T @ second``, which is the gradient of a conv's kernel with both matrices as images."""

    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(first, second)
        shape = (first.shape[1], second.shape[1], 1, 1)
        return conv2d_weight(_image(second), shape, _image(first), dilation=DILATION).flatten(1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (first, second), (gradient,) = ctx.saved_tensors, gradients
        with torch.autocast('cpu', enabled=False):  # `backward()` may be called under autocast.
            return _matrix(F.conv2d(_image(second), _kernel(gradient), dilation=DILATION)), _times(first, gradient)


def _times(left: Tensor, right: Tensor) -> Tensor:
    return _matrix(F.conv_transpose2d(_image(left), _kernel(right), dilation=DILATION))


def _image(matrix: Tensor) -> Tensor:
    """A channels-last pixel for each row. They form a batch if they can: a small lone image goes back to MKL too."""
    return matrix.contiguous().view(2 - len(matrix) % 2, 1, -1, matrix.shape[1]).permute(0, 3, 1, 2)


def _kernel(matrix: Tensor) -> Tensor:
    return matrix[:, :, None, None]


def _matrix(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(0, 2)
