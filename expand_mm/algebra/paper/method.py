"""The paper's method, as the rest of the package sees it."""

from __future__ import annotations

from typing import cast

from torch import Tensor, nn

from ..method import Choice, Layer
from ..options import Options
from ..schemes import Chain, Expansion, Kernel, shape_of, unreachable
from .factorize import filters_for
from .layer import Expanded, expand_layer, merge_layer

# From this rate on, a kernel that CK cannot start from is expanded as CL instead of being refused.
FALLBACK_RATE = 2


class Paper:
    replaces_weights = True

    def choose(self, layer: Layer, name: str, key: str, options: Options) -> Choice:
        scheme = options.scheme_for(layer)
        height, width = shape_of(layer).kernel
        choice = Choice(chain_for(layer, 'CL' if scheme == 'CK' else scheme, options.r))
        if scheme == 'CK' and can_split((height, width)):
            choice = Choice(chain_for(layer, scheme, options.r))
        elif scheme == 'CK':
            choice = Choice(choice.chain, f'CK cannot split a {height}x{width} kernel', falls_back=True)
        if options.init == 'paper' or filters_for(choice.chain) is not None:
            return choice
        if options.r < FALLBACK_RATE:
            raise unreachable(choice.chain, name, key)
        note = f'CK at r={options.r:g} is too narrow to start from this weight'
        return Choice(chain_for(layer, 'CL', options.r), note, falls_back=True)

    def numel(self, chain: Chain) -> int:
        return chain.numel

    def expand(self, layer: nn.Module, expansion: Expansion) -> None:
        expand_layer(layer, expansion)

    def expansion_of(self, layer: nn.Module) -> Expansion | None:
        return layer.expansion if isinstance(layer, Expanded) else None

    def factors(self, layer: nn.Module) -> list[Tensor]:
        return cast(Expanded, layer).factors()

    def parameter(self, layer: nn.Module) -> Tensor:
        return self.factors(layer)[0]

    def merge(self, layer: nn.Module) -> None:
        merge_layer(layer)


def can_split(kernel: Kernel) -> bool:
    """Whether CK has a chain for this kernel: square, odd and at least 3."""
    return kernel[0] == kernel[1] and kernel[0] % 2 == 1 and kernel[0] >= 3


def chain_for(layer: Layer, scheme: str, r: float) -> Chain:
    """Widths are rounded within each group, to at least one channel."""
    groups, inputs, outputs, kernel = shape_of(layer)
    kernels: tuple[Kernel, ...]
    if scheme != 'CK':
        kernels = ((1, 1), kernel, (1, 1))
    elif kernel == (3, 3):
        kernels = ((2, 2), (2, 2))
    else:
        kernels = ((3, 3),) * (kernel[0] // 2)
    hidden = [inputs] + [outputs] * (len(kernels) - 2)
    widths = (inputs, *(max(1, int(r * width + 0.5)) for width in hidden), outputs)
    return Chain(scheme, r, widths, kernels, groups)
