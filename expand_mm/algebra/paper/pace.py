"""Keeping the step of a chain that no norm layer follows as short as the plain layer's."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..compose import layout_of, restride


def step_gain(weight: Tensor, factors: Sequence[Tensor]) -> Tensor:
    """About how many times as far a step of SGD on the factors moves their product as a step on the weight would.

    The product is linear in each factor. So a random change to one factor reaches the product enlarged by the ratio
    of their sizes. A gradient takes that way there and back, and the factors' shares add up.
    """
    shares = [_mean_square(weight) / _mean_square(factor) for factor in factors]
    return torch.stack(shares).nansum()  # A factor of zeros gives 0 / 0.


def at_plain_pace(weight: Tensor, factors: Sequence[Tensor]) -> Tensor:
    """``weight`` with the same values. The gradient that it passes on is divided by any gain above one.

    At r=4 and the size that Kaiming's rule gives the weight, the gain is about 8. A net without norm layers diverges
    at 8 times its best learning rate.
    """
    with torch.no_grad():
        gain = step_gain(weight, factors).clamp(min=1)
    values = weight.detach()
    paced = values + (weight - values) / gain
    return restride(paced, layout_of(factors)) if paced.ndim == 4 else paced


def _mean_square(tensor: Tensor) -> Tensor:
    return (
        torch.linalg.vector_norm(tensor, dtype=torch.promote_types(tensor.dtype, torch.float32)) ** 2 / tensor.numel()
    )
