"""Whether images have the depth that a pipeline loads them at."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

from ..images.pixels import FEWEST_GREYS, Window
from .findings import Findings
from .image_facts import ImageFacts


def spoilt_at_8_bits(facts: Mapping[Path, ImageFacts]) -> list[Path]:
    """The deep images that the stock loader would fail on, clip, or turn nearly black."""
    deep = {path: image for path, image in facts.items() if image.is_deep}
    if not deep or any(image.depth != 'uint16' for image in deep.values()):
        return list(deep)
    return list(deep) if window_over(deep.values()).step * 255 / 256 < FEWEST_GREYS else []


def window_over(facts: Collection[ImageFacts]) -> Window:
    """The window that holds all of these images' ranges."""
    low = min(image.low for image in facts)
    high = max(image.high for image in facts)
    return Window(low, (high - low) / 255 or 1.0)


def require_deep(facts: Mapping[Path, ImageFacts], findings: Findings) -> None:
    for path, image in facts.items():
        if not image.is_deep:
            findings.fault(path, 'an image has 8 bits, and the model is for deeper ones', 'Use the original file')


def require_fit_for_8_bits(facts: Mapping[Path, ImageFacts], findings: Findings) -> None:
    for path in spoilt_at_8_bits(facts):
        cause = 'a 16-bit or float image would lose its range, since the config loads 8 bits'
        findings.fault(path, cause, 'Save it in 8 bits, or train on such images with a config from init')
