"""The linear maps between a weight and its main factor, for a stack of layers of one shape.

A stack has one more axis than a layer's weight or main factor, in front. In between, the maps work on *rows*,
``[layers, blocks, samples, size]``: the patches that the input frame acts on, cut into its blocks.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..schemes import Chain, Kernel


@dataclass(frozen=True)
class Frames:
    """The input frames of a stack: symmetric, and ``[layers, blocks, size, size]``. A conv's groups share theirs."""

    chain: Chain
    inputs: Tensor

    @classmethod
    def identity(cls, chain: Chain, like: Tensor) -> Frames:
        """The frame that one layer starts with."""
        count, size = chain.input_blocks
        eye = torch.eye(size, dtype=working_dtype(like), device=like.device)
        return cls(chain, eye.repeat(1, count, 1, 1))

    def patch_rows(self, weights: Tensor) -> Tensor:
        """Cut weights, or their gradients, into their overlapping patches."""
        layers, blocks, size, _ = self.inputs.shape
        height, width = self.chain.kernels[0]
        kernels = weights.reshape(layers, self.chain.outputs, blocks, -1, *self.chain.kernel)
        patches = kernels.unfold(4, height, 1).unfold(5, width, 1)
        return patches.permute(0, 2, 1, 4, 5, 3, 6, 7).reshape(layers, blocks, -1, size)

    def taper(self, rows: Tensor) -> Tensor:
        """Weigh the patches of a large kernel by how near each is to the centre."""
        if not self.chain.tapered:
            return rows
        window = _window(self.chain.kernels[1], rows.dtype, rows.device)
        return (rows.unflatten(2, (-1, len(window))) * window[:, None]).flatten(2, 3)

    def as_mains(self, rows: Tensor) -> Tensor:
        """A view of rows as ``[layers, outputs, blocks, size, taps]``, which is the order of main factors."""
        return rows.unflatten(2, (self.chain.outputs, -1)).permute(0, 2, 1, 4, 3)

    def product(self, mains: Tensor) -> Tensor:
        """The weights that main factors stand for."""
        layers, blocks, size, _ = self.inputs.shape
        rows = mains.reshape(layers, self.chain.outputs, blocks, size, -1).permute(0, 2, 1, 4, 3).flatten(2, 3)
        patches = self.as_mains(rows @ self.inputs)
        if self.chain.kernels[0] != (1, 1):
            patches = patches.reshape(-1, len(self._overlap)) @ self._overlap
        return patches.reshape(layers, *self.chain.weight_shape)

    def solve(self, weights: Tensor) -> Tensor:
        """Main factors whose product is ``weights``. Each tap is shared evenly among the patches that hold it."""
        shares = weights / self._overlap.sum(0).view(self.chain.kernel)
        rows = self.patch_rows(shares) @ torch.linalg.inv_ex(self.inputs).inverse
        return self.as_mains(rows).reshape(-1, *self.chain.shapes[1]).contiguous()

    def factors(self, weight: Tensor) -> list[Tensor]:
        """For a stack of one layer, real layers whose product is ``weight``. The last is the identity."""
        groups = self.chain.groups
        main = self.solve(weight.detach().to(self.inputs)[None])
        first = torch.block_diag(*self.inputs[0]).repeat(groups, 1) * self._overlap.max()
        last = torch.eye(self.chain.widths[-1], dtype=first.dtype, device=first.device).repeat(groups, 1)
        return [factor.reshape(shape).to(weight.dtype) for factor, shape in zip((first, main, last), self.chain.shapes)]

    @property
    def _overlap(self) -> Tensor:
        return _overlap(self.chain.kernels[0], self.chain.kernels[1], self.inputs.dtype, self.inputs.device)


@functools.cache
@torch.inference_mode(False)
def _overlap(patch: Kernel, main: Kernel, dtype: torch.dtype, device: torch.device) -> Tensor:
    """``[patch's taps * main factor's taps, weight's taps]``: where each pair of taps meets."""
    kernel = patch[0] + main[0] - 1, patch[1] + main[1] - 1
    taps = torch.eye(math.prod(kernel), dtype=dtype, device=device).view(-1, *kernel)
    meetings = taps.unfold(1, main[0], 1).unfold(2, main[1], 1).flatten(1).T
    # Adam moves every entry alike, so the main factor's extra entries must not lengthen the product's step.
    return meetings * math.sqrt(len(taps) / len(meetings))


@functools.cache
@torch.inference_mode(False)
def _window(main: Kernel, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A triangle along each axis."""
    ramps = [torch.arange(1, size + 1, dtype=dtype, device=device) for size in main]
    return torch.outer(*(ramp.minimum(ramp.flip(0)) for ramp in ramps)).flatten()


def working_dtype(weight: Tensor) -> torch.dtype:
    """A chain is kept in at least float32, whatever its weight's type."""
    return torch.promote_types(weight.dtype, torch.float32)
