"""Image files as arrays. The decoder is OpenCV, as in training, so rotation and failures are OpenCV's too."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from ..support.errors import ExpandError

# Grey or colour at the file's own depth, turned as with the loader's usual flag.
AS_SAVED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR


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
