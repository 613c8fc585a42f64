"""Giving a chain's factors their first values."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import ExpandError
from .frames import CORNERS, MAIN, frames_for
from .schemes import Chain


@torch.no_grad()
def draw(factors: Sequence[Tensor], name: str) -> None:
    """Initialise each factor as torch would a layer of its shape: the paper's start.

    The values follow from the run's seed and the layer's name, and use up no random numbers.
    """
    generator = torch.Generator().manual_seed(zlib.crc32(f'{torch.initial_seed()} {name}'.encode()))
    for factor in factors:
        bound = factor[0].numel() ** -0.5
        factor.copy_(torch.empty(factor.shape).uniform_(-bound, bound, generator=generator))


def unreachable(chain: Chain, name: str, key: str = 'expand') -> ExpandError:
    """The error for a chain that is too narrow to start from its layer's weight."""
    advice = f"{key}.r={CORNERS}, {key}.type='CL'" if chain.scheme == 'CK' else f'{key}.r to 1 or more'
    return ExpandError(
        f"layer '{name}': {chain.scheme} at r={chain.r:g} is too narrow to start from the layer's weight. "
        f"Set {advice}, or {key}.init='paper' with no weights to load, or put the layer in {key}.exclude"
    )


@torch.no_grad()
def factorize(weight: Tensor, factors: Sequence[Tensor], chain: Chain, name: str) -> None:
    """Write into ``factors`` values whose product is ``weight``.

    The result depends on the weight and the layer's name alone, so all ranks reach it by themselves.
    """
    frames = frames_for(chain)
    if frames is None:
        raise unreachable(chain, name)
    dtype = torch.promote_types(factors[0].dtype, torch.float32)
    inputs, outputs = chain.widths[0], chain.widths[-1]
    channels = [inputs, inputs, *[outputs] * (len(factors) - 1)]
    cores = [size * copies for size, copies in zip(channels, [1, *frames.copies, 1])]
    spreads = [_Spread(core, width, dtype) for core, width in zip(cores, chain.widths)]
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    for index, (factor, frame) in enumerate(zip(factors, frames.factors)):
        # Work in place where possible: a main factor can be most of the model.
        in_place = factor.device.type == 'cpu' and factor.dtype == dtype and factor.is_contiguous()
        value = factor if in_place else torch.empty(factor.shape, dtype=dtype)
        wide = value.view(chain.groups, chain.widths[index + 1], chain.widths[index], -1)
        if index == MAIN:
            taps = weight.to('cpu', dtype).reshape(chain.groups, outputs, inputs, -1)
            core = (taps @ frames.inverse.T.to(dtype)).unflatten(3, (*frame.shape[:2], -1))
            core = core.permute(0, 3, 1, 4, 2, 5).reshape(chain.groups, cores[index + 1], cores[index], -1)
            # Channels beyond the core would stay copies of each other for ever. Noise of the core's
            # energy tells them apart; the part of it that would show in the product is taken out below.
            bound = float(core.norm()) * math.sqrt(3 / wide.numel())
            if wide.shape == core.shape or not 0 < bound < math.inf:
                wide.zero_()
            else:
                wide.uniform_(-bound, bound, generator=generator)
        else:
            core = torch.einsum('abt,ij->aibjt', frame.flatten(2).to(dtype), torch.eye(channels[index], dtype=dtype))
            core = core.reshape(1, cores[index + 1], cores[index], -1).repeat(chain.groups, 1, 1, 1)
            wide.zero_()
        _embed(core, wide, spreads[index + 1], spreads[index])
        if not in_place:
            factor.copy_(value)


class _Spread:
    """An isometry from ``core`` channels to ``width``: channel ``j`` takes a share of channel ``j % core``."""

    def __init__(self, core: int, width: int, dtype: torch.dtype) -> None:
        self.blocks = [slice(start, min(start + core, width)) for start in range(0, width, core)]
        self.share = torch.bincount(torch.arange(width) % core).to(dtype).rsqrt()


def _embed(core: Tensor, wide: Tensor, rows: _Spread, columns: _Spread) -> None:
    """Change ``wide`` as little as possible so that, seen through the two isometries, it is ``core``."""
    blocks = [wide[:, row, column] for row, column in itertools.product(rows.blocks, columns.blocks)]
    share = (rows.share[:, None] * columns.share)[:, :, None]
    total = torch.zeros_like(core)
    for block in blocks:
        total[:, : block.shape[1], : block.shape[2]] += block
    missing = (core - total * share) * share
    for block in blocks:
        block += missing[:, : block.shape[1], : block.shape[2]]
