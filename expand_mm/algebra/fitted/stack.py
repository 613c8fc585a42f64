"""Layers of one shape, whose chains are kept and computed together."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..schemes import Chain
from . import rule
from .frames import Frames, working_dtype
from .saved import Entry


class Stack:
    def __init__(self, chain: Chain, weights: list[Tensor], entries: Sequence[Entry]) -> None:
        self.chain = chain
        self.weights = weights
        self.device = weights[0].device
        self.dtype = working_dtype(weights[0])
        self.mains = gather([entry['main'] for entry in entries], weights[0])
        self.frames = Frames(chain, gather([entry['input_frame'] for entry in entries], weights[0]))
        self.covariances = gather([entry['input_covariance'] for entry in entries], weights[0])
        self._weight_strides = (chain.weight_numel, *torch.empty_like(weights[0], device='meta').stride())

    def empty_weights(self) -> Tensor:
        """A stack in the weights' own memory layout, which torch's multi-tensor kernels need."""
        shape = (len(self.weights), *self.chain.weight_shape)
        return torch.empty_strided(shape, self._weight_strides, dtype=self.dtype, device=self.device)

    def in_weight_layout(self, values: Tensor) -> Tensor:
        """``values`` with the strides of ``empty_weights``, on axes of length one too."""
        if self.weights[0].is_contiguous() and values.is_contiguous():
            return values.as_strided(values.shape, self._weight_strides)
        return self.empty_weights().copy_(values)

    def empty_mains(self) -> Tensor:
        """Always with the standard strides: a fused optimizer refuses a gradient with others than its parameter's."""
        return torch.empty(self.mains.shape, dtype=self.dtype, device=self.device)

    def refit(self, samples: Tensor) -> None:
        """The weights stay as they are. Solving for the main factors also takes in any outside change to them."""
        fitted = rule.input_frame(self.covariances, samples)
        sound = fitted.sum((1, 2, 3), keepdim=True).isfinite()
        self.frames.inputs.copy_(fitted.where(sound, self.frames.inputs))
        self.mains.copy_(self.frames.solve(torch.stack(self.weights).to(self.dtype)))

    def sample(self, rows: Tensor, weights: Tensor) -> None:
        """Take the patches of the layers' gradients into their covariances, with these weights."""
        rule.average(self.covariances, rule.covariance(rows), weights)


def gather(values: Sequence[Tensor], weight: Tensor) -> Tensor:
    """Saved values of several layers as one tensor, on the device and in the type that the weight's chain takes."""
    stacked = torch.stack([value.to(weight.device, working_dtype(weight)) for value in values])
    return stacked.clone(memory_format=torch.contiguous_format)  # `contiguous` would keep the strides of short axes.
