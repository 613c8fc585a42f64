"""The linear maps between a weight and its main factor, for a stack of layers of one shape.

Weights are ``[layers, outputs, inputs, taps]``, and so are main factors, whose inputs are the input frame's outputs.
A frame is symmetric and block-diagonal: ``[layers, blocks, size, size]``. A conv's groups share their input frame.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .schemes import Chain, Kernel


@dataclass(frozen=True)
class Frames:
    chain: Chain
    inputs: Tensor
    outputs: Tensor

    @classmethod
    def identity(cls, chain: Chain, like: Tensor) -> Frames:
        """The frames that one layer starts with."""
        dtype = torch.promote_types(like.dtype, torch.float32)
        eyes = [torch.eye(size, dtype=dtype, device=like.device).repeat(1, count, 1, 1) for count, size in chain.blocks]
        return cls(chain, *eyes)

    @property
    def cuts(self) -> Tensor:
        return _cuts(self.chain.kernels[0], self.chain.kernels[1], self.inputs.dtype, self.inputs.device)

    def patches(self, weights: Tensor) -> Tensor:
        cut = weights if self.chain.kernels[0] == (1, 1) else weights @ self.cuts
        return cut.reshape(*weights.shape[:2], self.chain.widths[1], -1)

    def overlap(self, patches: Tensor) -> Tensor:
        """The transpose of ``patches``."""
        patches = patches.reshape(*patches.shape[:2], self.chain.widths[0], -1)
        return patches if self.chain.kernels[0] == (1, 1) else patches @ self.cuts.T

    def input_rows(self, main: Tensor) -> Tensor:
        """``[layers, blocks, samples, size]``: the vectors that the input frame acts on."""
        return main.unflatten(2, self.inputs.shape[1:3]).permute(0, 2, 1, 4, 3).flatten(2, 3)

    def output_rows(self, tensor: Tensor) -> Tensor:
        return tensor.reshape(*self.outputs.shape[:3], -1).mT

    def mix_inputs(self, main: Tensor) -> Tensor:
        mixed = self.input_rows(main) @ self.inputs
        return mixed.unflatten(2, (main.shape[1], -1)).permute(0, 2, 1, 4, 3).reshape(main.shape)

    def mix_outputs(self, tensor: Tensor) -> Tensor:
        return (self.outputs @ self.output_rows(tensor).mT).view(tensor.shape)

    def product(self, main: Tensor) -> Tensor:
        return self.mix_outputs(self.overlap(self.mix_inputs(main)))

    def gradient(self, of_weights: Tensor) -> Tensor:
        """The main factors' gradient: the transpose of ``product``."""
        return self.mix_inputs(self.patches(self.mix_outputs(of_weights)))

    def taper(self, of_main: Tensor) -> Tensor:
        """Weigh the main factors' gradient by how near each tap is to the centre."""
        if not self.chain.tapered:
            return of_main
        return of_main * _window(self.chain.kernels[1], of_main.dtype, of_main.device)

    def solve(self, weights: Tensor) -> Tensor:
        """Main factors whose product is ``weights``."""
        inverse = Frames(self.chain, *(torch.linalg.inv_ex(frame).inverse for frame in (self.inputs, self.outputs)))
        return inverse.gradient(weights / self.cuts.square().sum(1))

    def factors(self, main: Tensor) -> list[Tensor]:
        """A stack of one layer as the weights of real layers, input side first."""
        groups, shapes = self.chain.groups, self.chain.shapes
        first = torch.block_diag(*self.inputs[0]).repeat(groups, 1) * self.cuts.max()
        last = torch.cat([torch.block_diag(*blocks) for blocks in self.outputs[0].chunk(groups)])
        return [factor.reshape(shape) for factor, shape in zip((first, main, last), shapes)]


@functools.cache
@torch.inference_mode(False)
def _cuts(patch: Kernel, main: Kernel, dtype: torch.dtype, device: torch.device) -> Tensor:
    """``[weight's taps, patch's taps * main factor's taps]``: where each pair of taps meets."""
    kernel = patch[0] + main[0] - 1, patch[1] + main[1] - 1
    taps = torch.eye(math.prod(kernel), dtype=dtype, device=device).view(-1, *kernel)
    cuts = taps.unfold(1, main[0], 1).unfold(2, main[1], 1).flatten(1)
    # Adam moves every entry alike, so the main factor's extra entries must not lengthen the product's step.
    return cuts * math.sqrt(len(cuts) / cuts.shape[1])


@functools.cache
@torch.inference_mode(False)
def _window(main: Kernel, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A triangle along each axis, with a mean of one."""
    ramps = [torch.arange(1, size + 1, dtype=dtype, device=device) for size in main]
    window = torch.outer(*(ramp.minimum(ramp.flip(0)) for ramp in ramps)).flatten()
    return window / window.mean()


def as_stack(tensors: list[Tensor], dtype: torch.dtype) -> Tensor:
    stack = tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)
    return stack.reshape(*stack.shape[:3], -1).to(dtype)
