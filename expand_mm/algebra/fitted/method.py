"""The default method, as the rest of the package sees it."""

from __future__ import annotations

import math
from typing import cast

from torch import Tensor, nn

from ..method import Choice, Layer
from ..options import Options
from ..schemes import PATCH, Chain, Expansion, shape_of, unreachable
from . import marks
from .arithmetic import exactly


class Fitted:
    replaces_weights = False

    def choose(self, layer: Layer, name: str, key: str, options: Options) -> Choice:
        scheme = options.scheme_for(layer)
        note = ''
        if scheme == 'CK' and shape_of(layer).kernel == (1, 1):
            scheme = 'CL'
        falls_back = scheme == 'CK' and options.r < PATCH**2
        if falls_back:
            scheme = 'CL'
            note = f'CK takes patches from {key}.r={PATCH**2}'
        chain = chain_for(layer, scheme, options.r)
        if options.r < 1:
            raise unreachable(chain, name, key)
        width = chain.widths[1] // chain.widths[0]
        if options.r > width and not falls_back:
            note = f'width beyond r={width} buys nothing'
        return Choice(chain, note, falls_back)

    def numel(self, chain: Chain) -> int:
        count, size = chain.input_blocks
        return math.prod(chain.shapes[1]) + count * size**2

    def expand(self, layer: nn.Module, expansion: Expansion) -> None:
        marks.mark(layer, expansion)

    def expansion_of(self, layer: nn.Module) -> Expansion | None:
        return marks.expansion_of(layer)

    def factors(self, layer: nn.Module) -> list[Tensor]:
        weight = self.parameter(layer)
        with exactly(weight.device):
            return marks.current_frames(layer).factors(weight)

    def parameter(self, layer: nn.Module) -> Tensor:
        return cast(Tensor, layer.weight)

    def merge(self, layer: nn.Module) -> None:
        marks.unmark(layer)


def chain_for(layer: Layer, scheme: str, r: float) -> Chain:
    """An input frame over patches, the main factor, and an output frame."""
    groups, inputs, outputs, kernel = shape_of(layer)
    patch_side = PATCH if scheme == 'CK' else 1
    rows = min(kernel[0], patch_side)
    columns = min(kernel[1], patch_side)
    kernels = ((rows, columns), (kernel[0] - rows + 1, kernel[1] - columns + 1), (1, 1))
    # A strided kernel may tile the image, as a patch embedding does, so its rim counts as much as its centre.
    tapered = scheme == 'CK' and max(kernel) > 3 and layer.stride == (1, 1)
    return Chain(scheme, r, (inputs, rows * columns * inputs, outputs, outputs), kernels, groups, tapered)
