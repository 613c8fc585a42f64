"""The fixed filters that surround a chain's main factor under ``init='preserve'``.

A chain starts as one *main* factor, the second, which carries the weight, between *frames* that
treat every channel alike. So one small linear map, the same for each pair of an input and an
output channel, takes the main factor's taps to the weight's. ``docs/method.md`` gives the reasons.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .compose import compose
from .schemes import Chain, Kernel

MAIN = 1
CORNERS = 4
# The energy of the difference filter over the sum filter's: (1 + c) / (1 - c) whitens two
# neighbouring pixels whose correlation is c, and we take the middle of its range, one half.
DIFFERENCE_ENERGY = 3.0


@dataclass(frozen=True)
class Frames:
    """The narrowest chain for a single input and output channel.

    Attributes:
        factors: Float64 factors. The main one is a placeholder that only gives its shape.
        taps: The map from the main factor's entries (columns) to the weight's taps (rows).
    """

    factors: tuple[Tensor, ...]
    taps: Tensor

    @property
    def copies(self) -> list[int]:
        """The hidden channels that one channel needs, at each junction."""
        return [factor.shape[0] for factor in self.factors[:-1]]

    @functools.cached_property
    def inverse(self) -> Tensor:
        """Takes a weight's taps to the smallest main factor that gives them."""
        return torch.linalg.pinv(self.taps)

    @functools.cached_property
    def adaptive_gain(self) -> float:
        """The product's step over a plain layer's when each entry's gradient is normalised, as in Adam."""
        response = self.taps / self.taps.norm(dim=0) @ self.taps.T
        return float(response.norm()) / math.sqrt(len(response))


def frames_for(chain: Chain) -> Frames | None:
    """The frames of a chain, or None if it is too narrow to start from an arbitrary weight."""
    inputs, first, *others, outputs = chain.widths
    needed = CORNERS if chain.scheme == 'CK' else 1
    if first < inputs or any(width < needed * outputs for width in others):
        return None
    return _frames(chain.scheme == 'CK', chain.kernels, min(needed, first // inputs))


@functools.cache
def _frames(split: bool, kernels: tuple[Kernel, ...], filters: int) -> Frames | None:
    one = torch.ones(1, 1, 1, 1, dtype=torch.float64)
    if not split:
        taps = torch.eye(math.prod(kernels[MAIN]), dtype=torch.float64)
        return Frames((one, one.new_zeros(1, 1, *kernels[MAIN]), one), taps)
    if filters < CORNERS - 1:
        return None
    size = kernels[0][0]
    ends = torch.eye(size, dtype=torch.float64)[[0, -1]]
    pair = torch.stack([ends[0] + ends[1], math.sqrt(DIFFERENCE_ENERGY) * (ends[0] - ends[1])])
    first = torch.kron(pair, pair).view(CORNERS, 1, size, size)
    if filters < CORNERS:  # Three filters suffice if no frequency is lost: the first takes in the fourth.
        first = torch.stack([first[0] + first[3] / DIFFERENCE_ENERGY, first[1], first[2]])
    # Each later frame moves its four channels one step further towards the four corners.
    corners = torch.kron(ends, ends).view(CORNERS, size, size)
    later = [torch.eye(CORNERS)[:, :, None, None] * corners] * (len(kernels) - 3) + [corners[None]]
    later = later if len(kernels) > 2 else []
    main = one.new_zeros(CORNERS if later else 1, filters, size, size)
    entries = torch.eye(main.numel(), dtype=torch.float64).view(-1, *main.shape)
    taps = torch.stack([compose([first, entry, *later]).flatten() for entry in entries], dim=1)
    if torch.linalg.matrix_rank(taps) < len(taps):
        return None
    # A gradient that is the same on every tap must move the product as far as it would a plain weight.
    scale = (taps @ taps.T).sum(dim=1).mean().rsqrt()
    return Frames((first * scale, main, *later), taps * scale)
