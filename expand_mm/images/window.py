"""The range of a deep image's values that a model sees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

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
