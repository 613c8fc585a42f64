"""The biases of expanded layers, and the scales and shifts of the norm layers that follow them.

Under SGD, many of their entries barely move while the weights around them do. So they get a floor too.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from . import fitting
from .frames import working_dtype
from .saved import Entry


class Vectors:
    """All entries of some layers' vectors in one row. Between ``show`` and ``hide``, their gradients are the rule's."""

    def __init__(self, of_layers: Sequence[list[Tensor]], entries: Sequence[Entry], like: Tensor) -> None:
        self.parameters = [vector for own in of_layers for vector in own]
        self.sizes = [len(vector) for vector in self.parameters]
        lengths = [sum(map(len, own)) for own in of_layers]
        self.squares = torch.zeros(sum(lengths), dtype=working_dtype(like), device=like.device)
        self.of_layers = self.squares.split(lengths)
        for squares, entry in zip(self.of_layers, entries):
            if entry['vector_squares'].shape == squares.shape:  # Otherwise the optimizer now holds other vectors.
                squares.copy_(entry['vector_squares'])
        self.grads: list[Tensor | None] = []

    def show(self, floor: Tensor, loss_scale: Tensor | None, overflow: Tensor | None) -> None:
        if not self.parameters:
            return
        grads = [vector.grad for vector in self.parameters]
        filled = [torch.zeros_like(vector) if grad is None else grad for vector, grad in zip(self.parameters, grads)]
        gradients = torch.cat(filled).to(self.squares.dtype)
        unscaled = gradients if loss_scale is None else gradients / loss_scale.to(gradients.device)
        if overflow is not None:
            unscaled = unscaled.masked_fill(overflow.to(gradients.device) != 0, torch.nan)
        boosted = gradients * fitting.vector_boosts(self.squares, unscaled, floor)
        self.grads = grads
        for vector, grad, shown in zip(self.parameters, grads, boosted.to(filled[0].dtype).split(self.sizes)):
            vector.grad = None if grad is None else shown

    def hide(self) -> None:
        for vector, grad in zip(self.parameters, self.grads):
            if vector.grad is not None:  # A step may end with `zero_grad`.
                vector.grad = grad
        self.grads = []
