"""How a config's pipeline loads an image: at 8 bits, or at the file's own depth through a window of values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.fileio import get
from mmengine.registry import TRANSFORMS

from ..errors import ExpandError
from ..settings.keys import type_name
from .images import AS_SAVED, decode

DEEP_COLOUR = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
Step = Mapping[str, Any]


@TRANSFORMS.register_module()
class GreyToColour:
    """Repeats a grey image in three channels. OpenCV's loader does so itself only up to 16 bits."""

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        sample['img'] = _in_colour(sample['img'])
        return sample


@dataclass(frozen=True)
class Window:
    """The values of a deep image that the model sees as 0 and 255. Those beyond are not clipped."""

    low: float
    step: float  # how much of the image's value makes one of the model's

    @classmethod
    def of(cls, pipeline: Sequence[Step]) -> Window | None:
        """The window of a pipeline that starts with `transforms`."""
        if not pipeline or pipeline[0].get('color_type') not in (DEEP_COLOUR, AS_SAVED):
            return None
        for step in pipeline[1:3]:
            if type_name(step) == 'Normalize' and len({*step['mean']}) == len({*step['std']}) == 1:
                return cls(step['mean'][0], step['std'][0])
        return None

    def transforms(self, sixteen_bits: bool) -> list[dict[str, Any]]:
        """The start of a pipeline. For images of 16 bits, it has only stock transforms."""
        load = {'type': 'LoadImageFromFile', 'color_type': DEEP_COLOUR, 'to_float32': True}
        scale = {'type': 'Normalize', 'mean': [self.low] * 3, 'std': [self.step] * 3, 'to_rgb': False}
        if sixteen_bits:
            return [load, scale]
        return [{**load, 'color_type': AS_SAVED}, {'type': 'GreyToColour'}, scale]


def loads_8_bits(pipeline: Sequence[Step]) -> bool:
    """Whether the pipeline starts with the stock loader as it comes."""
    if not pipeline or type_name(pipeline[0]) != 'LoadImageFromFile':
        return False
    return pipeline[0].get('color_type', 'color') == 'color' and pipeline[0].get('imdecode_backend', 'cv2') == 'cv2'


def read_rgb(path: str | Path, deep: bool = False) -> np.ndarray:
    """An image as an exported model takes it: in uint8, or for a ``deep`` model the file's own values in float32."""
    content = get(str(path))
    if deep:
        image = decode(content)
    else:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
    if image is None:
        raise ExpandError(f'{path} cannot be read as an image')
    return np.ascontiguousarray(_in_colour(image)[:, :, ::-1], np.float32 if deep else np.uint8)


def read_for_display(path: str | Path, window: Window | None) -> np.ndarray:
    """Red, green and blue in 8 bits, as bright as the model sees them."""
    if window is None:
        return read_rgb(path)
    return ((read_rgb(path, deep=True) - window.low) / window.step).clip(0, 255).astype(np.uint8)


def _in_colour(image: np.ndarray) -> np.ndarray:
    return np.dstack([image] * 3) if image.ndim == 2 else image
