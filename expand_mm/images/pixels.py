"""Image files as arrays, and the range of a deep image that a model sees.

The decoder is OpenCV, as in training, so rotation and failures are OpenCV's too.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..support.errors import ExpandError

# Grey or colour at the file's own depth, turned as with the loader's usual flag.
AS_SAVED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR


# The stock loader keeps the upper 8 bits of 16. With fewer greys than this left, the picture is lost.
FEWEST_GREYS = 32


@dataclass(frozen=True)
class Window:
    """The values of a deep image that the model sees as 0 and 255. Those beyond are not clipped."""

    low: float
    step: float  # how much of the image's value makes one of the model's

    def apply(self, image: np.ndarray) -> np.ndarray:
        return (image - np.float32(self.low)) / np.float32(self.step)


def for_display(image: np.ndarray, window: Window | None) -> np.ndarray:
    """In 8 bits, as bright as the model sees it."""
    if window is None:
        return image
    return window.apply(image).clip(0, 255).astype(np.uint8)


def decode(content: bytes, flags: int = AS_SAVED) -> np.ndarray | None:
    """Grey, or blue, green and red. None if the loader would fail."""
    try:
        return cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        return None


def in_colour(image: np.ndarray) -> np.ndarray:
    return np.dstack([image] * 3) if image.ndim == 2 else image


def read_rgb(path: str | Path, deep: bool = False) -> np.ndarray:
    """An image as a model takes it: in uint8, or for a ``deep`` model the file's own values in float32."""
    return rgb_of(Path(path).read_bytes(), path, deep)


def rgb_of(content: bytes, path: str | Path, deep: bool) -> np.ndarray:
    """As ``read_rgb``, for a file that has been read."""
    image = decode(content, AS_SAVED if deep else cv2.IMREAD_COLOR)
    if image is None:
        raise ExpandError(f'{path} cannot be read as an image')
    if deep:
        image = image.astype(np.float32)
    return cv2.cvtColor(in_colour(image), cv2.COLOR_BGR2RGB)
