"""Where the tiles of a large image start, along one of its sides."""

from __future__ import annotations

import math


def abutting_starts(length: int, core: int) -> list[int]:
    """For a detector's tiles, whose cores meet. The last one reaches past the image."""
    return list(range(0, length, core))


def sliding_starts(length: int, tile: int, stride: int) -> list[int]:
    """For a segmentor's tiles, which overlap. As in mmseg, the last one ends where the image does."""
    last = max(length - tile, 0)
    return [min(index * stride, last) for index in range(math.ceil(last / stride) + 1)]
