"""Images as the training loader sees them. That is OpenCV, so sizes, rotation and failures are OpenCV's too."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..images.pixels import decode
from .cache import remembered
from .findings import Findings
from .record import Size

THUMBNAIL = 16
# An image whose thumbnail varies by less than this share of its brightness shows nothing to compare.
FLAT = 0.004
# A thumbnail is kept in bytes, at this many steps to a standard deviation.
STEPS = 16
# A deep image's range leaves out this percentage of its pixels at each end, which may be dead or hot.
OUTLIERS = 0.1


class ImageFacts(NamedTuple):
    width: int
    height: int
    depth: str  # numpy's name of the type, such as 'uint8'
    low: float  # the range of a deep image's values; not finite if any value is not
    high: float
    digest: str  # of the file's bytes
    thumbnail: str  # grey, at a mean of zero and a deviation of `STEPS`, in Base64

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def is_deep(self) -> bool:
        return self.depth != 'uint8'


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def inspect_images(paths: Sequence[Path], findings: Findings) -> dict[Path, ImageFacts]:
    """The facts of each image that decodes. The others are faults."""
    facts = {}
    for path, found in remembered('image', paths, inspect_image, 'Checking images').items():
        if found is None:
            report_unreadable(path, findings)
        else:
            facts[path] = ImageFacts(*found)
    return facts


def report_unreadable(path: str | Path, findings: Findings) -> None:
    findings.fault(path, 'an image cannot be read', 'Save it again, or remove it')


def inspect_image(path: Path) -> ImageFacts | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    pixels = decode(content)
    if pixels is None:
        return None
    depth = pixels.dtype.name
    low = 0.0
    high = 255.0
    if depth != 'uint8':
        pixels = pixels.astype(np.float32)
        low, high = _range(pixels)
        pixels = np.nan_to_num(pixels - low, posinf=0, neginf=0)
    return ImageFacts(pixels.shape[1], pixels.shape[0], depth, low, high, digest_of(content), _thumbnail(pixels))


def _range(pixels: np.ndarray) -> tuple[float, float]:
    low = pixels.min()
    high = pixels.max()
    if np.isfinite([low, high]).all():
        inner = np.percentile(pixels[::2, ::2], [OUTLIERS, 100 - OUTLIERS])
        if inner[0] < inner[1]:
            low, high = inner
    return float(low), float(high)


def _thumbnail(pixels: np.ndarray) -> str:
    small = np.atleast_3d(cv2.resize(pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)).mean(2)
    spread = small.std()
    scale = STEPS / spread if spread > FLAT * abs(small.mean()) else 0
    steps = np.clip(np.round((small - small.mean()) * scale), -127, 127)
    return base64.b64encode(steps.astype(np.int8).tobytes()).decode()
