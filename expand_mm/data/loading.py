"""How a config's pipeline loads an image: at 8 bits, or at the file's own depth through a window of values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.fileio import get
from mmengine.registry import TRANSFORMS

from ..images.pixels import AS_SAVED, Window, for_display, in_colour, rgb_of
from ..support.configs import type_name

DEEP_COLOUR = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
Step = Mapping[str, Any]


@TRANSFORMS.register_module()
class GreyToColour:
    """Repeats a grey image in three channels. OpenCV's loader does so itself only up to 16 bits."""

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        sample['img'] = in_colour(sample['img'])
        return sample


def loading_steps(window: Window | None, sixteen_bits: bool) -> list[Step]:
    """The start of a pipeline. For images of up to 16 bits, it has only stock transforms."""
    if window is None:
        return [{'type': 'LoadImageFromFile'}]
    load = {'type': 'LoadImageFromFile', 'color_type': DEEP_COLOUR, 'to_float32': True}
    scale = {'type': 'Normalize', 'mean': [window.low] * 3, 'std': [window.step] * 3, 'to_rgb': False}
    if sixteen_bits:
        return [load, scale]
    return [{**load, 'color_type': AS_SAVED}, {'type': 'GreyToColour'}, scale]


def window_of(pipeline: Sequence[Step]) -> Window | None:
    """The window of a pipeline that starts with `loading_steps`."""
    if not pipeline or pipeline[0].get('color_type') not in (DEEP_COLOUR, AS_SAVED):
        return None
    for step in pipeline[1:3]:
        if type_name(step) == 'Normalize' and len({*step['mean']}) == len({*step['std']}) == 1:
            return Window(step['mean'][0], step['std'][0])
    return None


def after_loading(pipeline: Sequence[Step]) -> Sequence[Step]:
    """The steps after `loading_steps`. All of them, if the pipeline loads in another way."""
    if window_of(pipeline):
        return pipeline[list(map(type_name, pipeline)).index('Normalize') + 1 :]
    is_stock = pipeline and type_name(pipeline[0]) == 'LoadImageFromFile'
    return pipeline[1:] if is_stock and pipeline[0].get('color_type', 'color') == 'color' else pipeline


def loads_8_bits(pipeline: Sequence[Step]) -> bool:
    """Whether the pipeline starts with the stock loader as it comes."""
    if not pipeline or type_name(pipeline[0]) != 'LoadImageFromFile':
        return False
    return pipeline[0].get('color_type', 'color') == 'color' and pipeline[0].get('imdecode_backend', 'cv2') == 'cv2'


def read_for_display(path: str | Path, window: Window | None) -> np.ndarray:
    """Red, green and blue in 8 bits, from any of MMEngine's file backends."""
    return for_display(rgb_of(get(str(path)), path, deep=window is not None), window)
