"""Finding images that show the same picture, in about linear time.

Two images are alike if their thumbnails agree everywhere, after any mirroring or quarter turn. Size, format,
brightness and contrast play no part.
"""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .image_facts import STEPS, THUMBNAIL, ImageFacts


class Tolerance(NamedTuple):
    """How far two thumbnails may differ, in standard deviations of their pixels."""

    on_average: float
    anywhere: float


SAME_FILE = Tolerance(-1, -1)
COPY = Tolerance(0.05, 0.2)  # saved again, resized, mirrored or brightened
CLOSE = Tolerance(0.12, 0.6)  # a copy with noise or blur, or a frame in which little has moved
NEAR = Tolerance(0.25, 2.0)  # the next frame of a video

# Candidates are the nearest few by the lowest frequencies of the thumbnail.
FREQUENCIES = 5
CANDIDATES = 4
PAIRS_AT_ONCE = 20_000


class Likeness:
    """Compares images by their place in ``facts``."""

    def __init__(self, facts: Sequence[ImageFacts]) -> None:
        from scipy.fft import dctn  # Importing the commands does not need scipy.

        self.digests = [each.digest for each in facts]
        stored = np.frombuffer(b''.join(base64.b64decode(each.thumbnail) for each in facts), np.int8)
        self.thumbnails = stored.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32) / STEPS
        self.has_content = self.thumbnails.any((1, 2))
        # A mirroring changes only the signs of these, and a quarter turn also transposes them.
        lowest = np.abs(dctn(self.thumbnails, axes=(1, 2), norm='ortho')[:, :FREQUENCIES, :FREQUENCIES])
        rows, columns = np.triu_indices(FREQUENCIES)
        self.keys = (lowest[:, rows, columns] + lowest[:, columns, rows]) / (2 * THUMBNAIL)

    def pairs(self, these: Sequence[int], others: Sequence[int], tolerance: Tolerance) -> list[tuple[int, int]]:
        """For each of ``these`` that is like some of ``others`` but itself, its pairs with the nearest few."""
        first_with = {self.digests[other]: other for other in reversed(others)}
        found = {(one, first_with.get(self.digests[one], one)) for one in these}
        if tolerance != SAME_FILE:
            candidates = self._candidates(these, others, tolerance)
            for start in range(0, len(candidates), PAIRS_AT_ONCE):
                part = candidates[start : start + PAIRS_AT_ONCE]
                found.update((one, other) for one, other in part[self._agree(part, tolerance)].tolist())
        return sorted((one, other) for one, other in found if one != other)

    def _candidates(self, these: Sequence[int], others: Sequence[int], tolerance: Tolerance) -> np.ndarray:
        from scipy.spatial import KDTree

        asking, offered = (np.array([i for i in group if self.has_content[i]], int) for group in (these, others))
        if not len(asking) or not len(offered):
            return np.empty((0, 2), int)
        # Keys are never farther apart than their thumbnails. `eps` lets the search end early, at a slight risk.
        reach = tolerance.on_average
        _, nearest = KDTree(self.keys[offered]).query(self.keys[asking], CANDIDATES, 1, distance_upper_bound=reach)
        rows, columns = np.nonzero(nearest < len(offered))
        return np.column_stack([asking[rows], offered[nearest[rows, columns]]])

    def _agree(self, pairs: np.ndarray, tolerance: Tolerance) -> np.ndarray:
        first = self.thumbnails[pairs[:, 0]]
        second = self.thumbnails[pairs[:, 1]]
        agree = np.zeros(len(pairs), bool)
        for mirrored in (second, second[:, ::-1]):
            for turns in range(4):
                gaps = np.abs(first - np.rot90(mirrored, turns, (1, 2)))
                close = np.square(gaps).mean((1, 2)) <= tolerance.on_average**2
                agree |= close & (gaps.max((1, 2)) <= tolerance.anywhere)
        return agree
