"""The float64 merge of a chain, and its check against the chain, in little memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..compose import compose, groups_of, layout_of, run_chain

PIECE_NUMEL = 2**18
PROBES = 2


def product_shape(factors: Sequence[Tensor]) -> tuple[int, ...]:
    kernel = [sum(sizes) - len(sizes) + 1 for sizes in zip(*(factor.shape[2:] for factor in factors))]
    return len(factors[-1]), factors[0].shape[1], *kernel


@torch.no_grad()
def exact_product(factors: Sequence[Tensor]) -> Tensor:
    """The product, summed in float64 and rounded once. In tiles, no intermediate is much larger than a piece."""
    total = factors[0].new_zeros(product_shape(factors), dtype=torch.float64)
    rows = max(1, PIECE_NUMEL // total[0].numel()) if groups_of(factors) == 1 else len(total)
    for *inner, last in _pieces(factors):
        for tile, outputs in zip(total.split(rows), last.split(rows)):
            tile += compose([*inner, outputs])
    return torch.empty_like(total, dtype=factors[0].dtype, memory_format=layout_of(factors)).copy_(total)


def error_against_chain(weight: Tensor, factors: Sequence[Tensor]) -> float:
    """The largest difference between the merged layer's and the chain's outputs, over the largest output.

    The inputs are random and as large as the kernel, so each output takes in every tap.
    """
    groups = groups_of(factors)
    shape = (PROBES, weight.shape[1] * groups, *weight.shape[2:])
    x = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    # Summed as they come: small outputs kept between the freed pieces would stop the allocator from reusing those.
    expected = functools.reduce(Tensor.add_, (run_chain(x, piece) for piece in _pieces(factors)))
    merged = F.linear(x, weight.double()) if weight.ndim == 2 else F.conv2d(x, weight.double(), groups=groups)
    # A weight near zero is rounding residue of its factors, so their size is the yardstick there.
    floor = math.prod(map(largest, factors))
    return largest(merged - expected) / max(largest(expected), floor, torch.finfo(weight.dtype).tiny)


def largest(tensor: Tensor) -> float:
    """The largest magnitude, or NaN, found without a copy of the tensor."""
    return max(abs(float(tensor.max())), abs(float(tensor.min())))


def _pieces(factors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Narrower float64 chains whose products add up to the whole: slices of the widest junction."""
    groups = groups_of(factors)
    index = max(range(len(factors) - 1), key=lambda i: factors[i].numel() + factors[i + 1].numel())
    first = factors[index].unflatten(0, (groups, -1))
    second = factors[index + 1]
    step = max(1, second.shape[1] * PIECE_NUMEL // (first.numel() + second.numel()))
    before = [factor.double() for factor in factors[:index]]
    after = [factor.double() for factor in factors[index + 2 :]]
    for rows, columns in zip(first.split(step, dim=1), second.split(step, dim=1)):
        yield [*before, rows.flatten(0, 1).double(), columns.double(), *after]
