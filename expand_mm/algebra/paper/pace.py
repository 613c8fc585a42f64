"""Keeping the step of a chain that no norm layer follows as short as the plain layer's.

To first order, a step of SGD lowers the loss by the rate times the squared norm of the gradient. So the *gain* of a
chain is the squared norm of its factors' gradients over that of its product's. At r=4 and the size that Kaiming's rule
gives the product, it is 8 or more, and a net without norm layers diverges at that multiple of its best rate.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..compose import product


def paced_product(factors: Sequence[Tensor]) -> Tensor:
    """The product. On the way back, the factors' gradients are divided by any gain above one."""
    product_norms: list[Tensor] = []
    weight = product(_Pace.apply(product_norms, *factors))
    weight.register_hook(lambda gradient: product_norms.append(_norm(gradient)))
    return weight


class _Pace(torch.autograd.Function):
    """It sees all of the factors' gradients at once."""

    @staticmethod
    def forward(context: Any, product_norms: list[Tensor], *factors: Tensor) -> tuple[Tensor, ...]:
        context.product_norms = product_norms
        return tuple(factor.detach() for factor in factors)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        ratio = _norm(torch.stack(list(map(_norm, gradients)))) / context.product_norms.pop()
        gain = ratio.square().nan_to_num(1).clamp(min=1)  # No gradient gives 0 / 0.
        return None, *(gradient / gain for gradient in gradients)


def _norm(tensor: Tensor) -> Tensor:
    return torch.linalg.vector_norm(tensor.detach(), dtype=torch.promote_types(tensor.dtype, torch.float32))
