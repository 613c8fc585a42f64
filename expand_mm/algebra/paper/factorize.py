"""First values for factors that replace a layer's weight: those of ``init='paper'`` and ``act_cfg``."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor

from ..compose import compose
from ..schemes import Chain, Kernel, unreachable

CORNERS = 4


@torch.no_grad()
def draw(factors: Sequence[Tensor], seed: str) -> None:
    """Initialise each factor as torch would a layer of its shape, using up none of the run's random numbers."""
    generator = torch.Generator().manual_seed(zlib.crc32(seed.encode()))
    for factor in factors:
        bound = factor[0].numel() ** -0.5
        factor.copy_(torch.empty(factor.shape).uniform_(-bound, bound, generator=generator))


@torch.no_grad()
def factorize(weight: Tensor, factors: Sequence[Tensor], chain: Chain, name: str) -> None:
    """Write into ``factors`` values whose product is ``weight``. All ranks reach the same ones by themselves.

    The first channels of each junction carry the weight. The others are drawn, and at first nothing reads them.
    """
    found = filters_for(chain)
    if found is None:
        raise unreachable(chain, name)
    draw(factors, name)
    filters, inverse = found
    for index, (factor, small) in enumerate(zip(factors, filters)):
        if index == 1:
            taps = weight.to('cpu', torch.float64).reshape(chain.groups, -1, chain.widths[0], inverse.shape[1])
            core = torch.einsum('goit,abut->gaobiu', taps, inverse.view(*small.shape[:2], -1, inverse.shape[1]))
        else:
            eye = torch.eye(chain.widths[-1 if index else 0], dtype=small.dtype)
            core = torch.einsum('abu,oi->aobiu', small.flatten(2), eye)[None]
        core = core.flatten(1, 2).flatten(2, 3)
        rows = factor.unflatten(0, (chain.groups, -1))[:, : core.shape[1]].zero_()
        rows[:, :, : core.shape[2]] = core.view(*core.shape[:3], *factor.shape[2:])


def filters_for(chain: Chain) -> tuple[list[Tensor], Tensor] | None:
    """The narrowest chain for one channel, and the map from a weight's taps to its second factor; None if too wide."""
    inputs, first, *others, outputs = chain.widths
    needed = CORNERS if chain.scheme == 'CK' else 1
    if first < inputs or any(width < needed * outputs for width in others):
        return None
    return _filters(chain.kernels, needed, min(needed, first // inputs))


@functools.cache
def _filters(kernels: tuple[Kernel, ...], needed: int, count: int) -> tuple[list[Tensor], Tensor] | None:
    """Under CK, each filter moves its channel towards one of the kernel's corners."""
    ends = torch.eye(kernels[0][0], dtype=torch.float64)[[0, -1]]
    corners = torch.kron(ends, ends).view(CORNERS, *kernels[0])[:needed]
    first = corners[:count, None].clone()
    first[0] += corners[count:].sum(0)  # Three filters suffice for a 3x3 kernel if one takes two corners.
    later = []
    if len(kernels) > 2:
        each_by_itself = torch.eye(needed)[:, :, None, None] * corners
        later = [each_by_itself] * (len(kernels) - 3) + [corners[None]]
    second = first.new_zeros(needed if later else 1, count, *kernels[1])
    entries = torch.eye(second.numel(), dtype=torch.float64).view(-1, *second.shape)
    taps = torch.stack([compose([first, entry, *later]).flatten() for entry in entries], dim=1)
    return ([first, second, *later], torch.linalg.pinv(taps)) if torch.linalg.matrix_rank(taps) == len(taps) else None
