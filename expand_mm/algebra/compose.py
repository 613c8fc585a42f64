"""Multiplying a chain's factors into one weight, and running the chain literally."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def without_autocast(device: torch.device) -> torch.autocast:
    """torch refuses even to turn autocast off on a device that has none, such as ``meta``."""
    return torch.autocast(device.type if device.type in ('cuda', 'xpu') else 'cpu', enabled=False)


def groups_of(factors: Sequence[Tensor]) -> int:
    """The groups of a chain, which its first two shapes determine."""
    return factors[0].shape[0] // factors[1].shape[1]


def layout_of(factors: Sequence[Tensor]) -> torch.memory_format:
    channels_last = any(factor.stride(1) == 1 and factor.shape[2:].numel() > 1 for factor in factors)
    return torch.channels_last if channels_last else torch.contiguous_format


def compose(factors: Sequence[Tensor]) -> Tensor:
    """The weight of the one layer that equals the chain; differentiable.

    Channels-last factors give a channels-last weight, and others a contiguous one, so the
    feature maps have the layout that the plain layer would give them.
    """
    if factors[0].ndim == 2:
        return torch.linalg.multi_dot(factors[::-1])
    groups = groups_of(factors)
    # The middle factor is the large one: shrink it first on the side that leaves less.
    if factors[0].shape[1] * groups < factors[-1].shape[0]:
        product = factors[0]
        for factor in factors[1:]:
            product = _join(product, factor, groups)
    else:
        product = factors[-1]
        for factor in factors[-2::-1]:
            product = _join(factor, product, groups)
    return _restride(product, layout_of(factors))


def product(factors: Sequence[Tensor]) -> Tensor:
    """Compose in at least float32, whatever autocast or the model's dtype say."""
    first = factors[0]
    dtype = torch.promote_types(factors[0].dtype, torch.float32)
    with without_autocast(first.device):
        return compose([factor.to(dtype) for factor in factors]).to(first.dtype)


def run_chain(
    x: Tensor,
    factors: Sequence[Tensor],
    strides: Sequence[tuple[int, ...]] | None = None,
    dilation: tuple[int, ...] = (1, 1),
    activation: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Pass an already padded input through the factors one by one, with no bias."""
    groups = groups_of(factors)
    for index, factor in enumerate(factors):
        if index and activation is not None:
            x = activation(x)
        if factor.ndim == 2:
            x = F.linear(x, factor)
        else:
            x = F.conv2d(x, factor, None, strides[index] if strides else 1, 0, dilation, groups)
    return x


def _restride(weight: Tensor, layout: torch.memory_format) -> Tensor:
    """``contiguous`` keeps any stride on an axis of length one, yet convs read the layout from those too."""
    weight = weight.contiguous(memory_format=layout)
    outputs, inputs, height, width = weight.shape
    if layout == torch.contiguous_format:
        return weight.view(-1).view(weight.shape)
    return weight.permute(0, 2, 3, 1).view(-1).view(outputs, height, width, inputs).permute(0, 3, 1, 2)


def _join(first: Tensor, second: Tensor, groups: int) -> Tensor:
    """The kernel of ``first`` followed by ``second``: their full convolution, summed over the hidden channels."""
    outputs, hidden, height, width = second.shape
    inputs, rows, columns = first.shape[1:]
    left = _by_taps(second).reshape(groups, -1, hidden)
    if height * width == 1 and first.is_contiguous() and not _is_by_taps(first):  # A large `first` needs no copy.
        return _multiply(left, first.view(groups, hidden, -1)).view(outputs, inputs, rows, columns)
    product = _multiply(left, _by_taps(first).reshape(groups, hidden, -1))
    if height * width > 1 and rows * columns > 1:
        overlap = _overlap(height, width, rows, columns, product.dtype, product.device)
        if inputs == 1:
            product = product.view(outputs, -1) @ overlap.T
        else:
            product = torch.bmm(overlap.expand(outputs, -1, -1), product.view(outputs, -1, inputs))
    return product.view(outputs, height + rows - 1, width + columns - 1, inputs).permute(0, 3, 1, 2)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    """Unlike ``bmm``, ``mm`` gives each gradient its operand's layout, and uses all threads on one matrix."""
    return left.squeeze(0) @ right.squeeze(0)


def _is_by_taps(kernel: Tensor) -> bool:
    """Whether the strides are channels-last ones, on axes of length one too."""
    return kernel.stride(1) == 1 and kernel.stride(3) == kernel.shape[1]


def _by_taps(kernel: Tensor) -> Tensor:
    """The kernel with its inputs last, by a route that gives its gradient the kernel's exact strides.

    If they differ even on an axis of length one, torch 2.1 refuses a fused optimizer and slows a foreach one.
    """
    if 1 in kernel.shape and kernel.is_contiguous() and not _is_by_taps(kernel):
        kernel = _restride(kernel, torch.contiguous_format)
    return kernel.permute(0, 2, 3, 1)


def _overlap(height: int, width: int, rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The 0/1 matrix that adds each pair of two kernels' taps to the tap where they meet."""
    taps = torch.arange((height + rows - 1) * (width + columns - 1), device=device)
    grid = taps.view(height + rows - 1, -1)
    meet = grid[:height, :width].reshape(-1, 1) + grid[:rows, :columns].reshape(1, -1)
    return (taps[:, None] == meet.flatten()).to(dtype)
