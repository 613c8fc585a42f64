"""The shape of the chain that stands for a layer under each scheme."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import nn

from ..support.errors import ExpandError
from .options import DecayEpochs

Kernel = tuple[int, int]
# The side of the patches that a fitted CK chain takes, from the rate that is its square.
PATCH = 2
# The largest block of a fitted frame. A frame costs its block size for each entry of the weight.
BLOCK = 64


@dataclass(frozen=True)
class Chain:
    """A chain of linear layers, input side first.

    Attributes:
        scheme: ``'CL'``, ``'CK'`` or ``'FC'``.
        r: The rate that gave the widths.
        widths: Channels per group before, between and after the factors.
        kernels: Each factor's kernel size; 1x1 for a linear layer.
        groups: The layer's groups, which every factor keeps.
        tapered: Whether a fitted chain's main factor learns faster at its centre than at its rim.
    """

    scheme: str
    r: float
    widths: tuple[int, ...]
    kernels: tuple[Kernel, ...]
    groups: int = 1
    tapered: bool = False

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Each factor's shape, as ``nn.Conv2d`` or ``nn.Linear`` would hold it."""
        return [
            (self.groups * outputs, inputs, *(() if self.scheme == 'FC' else kernel))
            for inputs, outputs, kernel in zip(self.widths, self.widths[1:], self.kernels)
        ]

    @functools.cached_property
    def kernel(self) -> Kernel:
        """The kernel size of the product."""
        height, width = (sum(sizes) - len(sizes) + 1 for sizes in zip(*self.kernels))
        return height, width

    @property
    def outputs(self) -> int:
        """The layer's outputs, over all of its groups."""
        return self.groups * self.widths[-1]

    @functools.cached_property
    def weight_shape(self) -> tuple[int, ...]:
        """The shape of the product."""
        return (self.outputs, self.widths[0], *(() if self.scheme == 'FC' else self.kernel))

    @property
    def weight_numel(self) -> int:
        return math.prod(self.weight_shape)

    @property
    def numel(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes)

    @property
    def input_blocks(self) -> tuple[int, int]:
        """The number and size of the blocks in a fitted chain's input frame."""
        patch = math.prod(self.kernels[0])
        channels = _largest_divisor(self.widths[0], BLOCK // patch)
        return self.widths[0] // channels, channels * patch

    @functools.cached_property
    def output_block(self) -> int:
        """The size of the blocks in a fitted chain's output frame. None spans two groups."""
        return _largest_divisor(self.widths[-1], BLOCK)

    @property
    def strided(self) -> int:
        """The index of the factor that takes the layer's stride."""
        return max((index for index, kernel in enumerate(self.kernels) if kernel != (1, 1)), default=0)


@dataclass(frozen=True)
class Expansion:
    """All that was decided for one layer."""

    name: str
    chain: Chain
    init: str = 'preserve'
    act_cfg: dict[str, Any] | None = None
    before_norm: bool = True
    decay_epochs: DecayEpochs = 'auto'

    @property
    def setting(self) -> str:
        """What a resumed run must share with the one that it continues. Checkpoints store this text."""
        activation = '' if self.act_cfg is None else f' act_cfg={dict(sorted(self.act_cfg.items()))}'
        return f'{self.chain.scheme} r={self.chain.r:g} init={self.init}{activation}'


def _largest_divisor(number: int, limit: int) -> int:
    return next(divisor for divisor in range(limit, 0, -1) if number % divisor == 0)


class LayerShape(NamedTuple):
    groups: int
    inputs: int  # of each group, as are the outputs
    outputs: int
    kernel: Kernel


def shape_of(layer: nn.Conv2d | nn.Linear) -> LayerShape:
    if isinstance(layer, nn.Linear):
        return LayerShape(1, layer.in_features, layer.out_features, (1, 1))
    kernel = layer.kernel_size[0], layer.kernel_size[1]
    return LayerShape(layer.groups, layer.in_channels // layer.groups, layer.out_channels // layer.groups, kernel)


def unreachable(chain: Chain, name: str, key: str = 'expand') -> ExpandError:
    """The error for a chain that is too narrow to start from its layer's weight."""
    advice = f"{key}.r=4, {key}.type='CL'" if chain.scheme == 'CK' else f'{key}.r to 1 or more'
    return ExpandError(
        f"layer '{name}': {chain.scheme} at r={chain.r:g} is too narrow to start from the layer's weight. "
        f"Set {advice}, or {key}.init='paper' with no weights to load, or put the layer in {key}.exclude"
    )
