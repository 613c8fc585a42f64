"""What a test pipeline does to an image's size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mmengine.registry import TRANSFORMS

from ..images.scaling import Scaling, Size
from ..support.configs import type_name
from ..support.errors import ExpandError
from .loading import Step, after_loading

NO_EFFECT = ('LoadAnnotations', 'MaskValues', 'PackDetInputs', 'PackSegInputs')
KNOWN: tuple[list[str], ...] = ([], ['Resize'], ['Resize', 'Pad'], ['FixShapeResize'])


class UnknownGeometry(ExpandError):
    """The pipeline does more than scale and pad, or does it in a way that we cannot repeat."""


@dataclass(frozen=True)
class Geometry:
    scaling: Scaling | None = None  # None leaves an image at its own size
    canvas: Size | None = None  # the size of every image after the pipeline, if that is always the same
    pad_colour: tuple[float, float, float] | None = None  # as red, green and blue, if the pipeline pads

    @classmethod
    def of(cls, pipeline: Sequence[Step]) -> Geometry:
        steps = [step for step in after_loading(pipeline) if type_name(step) not in NO_EFFECT]
        names = list(map(type_name, steps))
        if names not in KNOWN:
            raise UnknownGeometry(f'the test pipeline must only load, resize and pad; this one has {names}')
        if not steps:
            return cls()
        resize = TRANSFORMS.build(dict(steps[0]))
        if not resize.scale:
            raise UnknownGeometry("the test pipeline's Resize needs a scale")
        size = int(resize.scale[0]), int(resize.scale[1])
        scaling = Scaling(size, 'stretch', resize.interpolation)
        pad = TRANSFORMS.build(dict(steps[1])) if steps[1:] else getattr(resize, 'pad_transform', None)
        if resize.keep_ratio:
            scaling = Scaling(size, 'fit' if names == ['FixShapeResize'] else 'fit_turned', resize.interpolation)
        if pad is None:
            return cls(scaling, None if resize.keep_ratio else size)
        if not pad.size and not (pad.pad_to_square and size[0] == size[1]):
            raise UnknownGeometry("the test pipeline's Pad needs a size, or must pad a square scale to a square")
        blue, green, red = np.broadcast_to(pad.pad_val['img'], 3).astype(float).tolist()
        width, height = pad.size or size
        return cls(scaling, (width, height), (red, green, blue))

    def scaled(self, own: Size) -> Size:
        return self.scaling.of(own) if self.scaling else own
