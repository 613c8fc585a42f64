"""Finding images that show the same picture, in about linear time.

Thumbnails only nominate a pair, since all pictures of one microscope or camera have the same. The pixels decide.
"""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..images.pixels import decode
from ..images.sameness import Sameness, compare, is_warp_of, view_of
from .cache import Key, recall
from .image_facts import STEPS, THUMBNAIL, ImageFacts

Pair = tuple[Path, Path]
# How far the thumbnails of a nominated pair may differ, in standard deviations of their pixels.
GAP_ON_AVERAGE = 0.25
GAP_ANYWHERE = 2.0
# Candidates are the nearest few by the lowest frequencies of the thumbnail.
FREQUENCIES = 5
CANDIDATES = 4
PAIRS_AT_ONCE = 20_000
KEPT_VIEWS = 1024  # of at most a quarter of a megabyte


class Likeness:
    def __init__(self, facts: Mapping[Path, ImageFacts]) -> None:
        from scipy.fft import dctn  # Importing the commands does not need scipy.

        self.facts = facts
        self._paths = list(facts)
        self._places = {path: place for place, path in enumerate(facts)}
        stored = np.frombuffer(b''.join(base64.b64decode(each.thumbnail) for each in facts.values()), np.int8)
        self._thumbnails = stored.reshape(-1, THUMBNAIL, THUMBNAIL).astype(np.float32) / STEPS
        self._has_content = self._thumbnails.any((1, 2))
        # A mirroring changes only the signs of these, and a quarter turn also transposes them.
        lowest = np.abs(dctn(self._thumbnails, axes=(1, 2), norm='ortho')[:, :FREQUENCIES, :FREQUENCIES])
        rows, columns = np.triu_indices(FREQUENCIES)
        self._keys = (lowest[:, rows, columns] + lowest[:, columns, rows]) / (2 * THUMBNAIL)
        self._view = functools.lru_cache(KEPT_VIEWS)(_read_view)

    def same_files(self, these: Iterable[Path], others: Sequence[Path]) -> list[Pair]:
        """Each of ``these`` with the first of ``others`` that has its bytes, unless that is itself."""
        first_with = {self.facts[other].digest: other for other in reversed(others)}
        pairs = ((one, first_with.get(self.facts[one].digest, one)) for one in these)
        return [(one, other) for one, other in pairs if one != other]

    def nominated(self, these: Sequence[Path], others: Sequence[Path]) -> list[Pair]:
        """Each of ``these`` with the few of ``others`` that may show its picture, in any size, tone and orientation."""
        found = dict.fromkeys(self.same_files(these, others))
        candidates = self._candidates(these, others)
        for start in range(0, len(candidates), PAIRS_AT_ONCE):
            part = candidates[start : start + PAIRS_AT_ONCE]
            for one, other in part[self._thumbnails_agree(part)].tolist():
                found[self._paths[one], self._paths[other]] = None
        return [(one, other) for one, other in found if one != other]

    def judged(self, pairs: Iterable[Pair]) -> dict[Pair, Sameness]:
        """What the pixels say of pairs that thumbnails have nominated."""
        return self._judge('sameness', pairs, compare)

    def judged_as_versions(self, pairs: Iterable[Pair]) -> dict[Pair, Sameness]:
        """The same for pairs that names have nominated, where one may be a crop or a rotation of the other."""
        return self._judge('version', pairs, _compare_versions)

    def _judge(
        self, kind: str, pairs: Iterable[Pair], judge: Callable[[np.ndarray, np.ndarray], Sameness]
    ) -> dict[Pair, Sameness]:
        """Each two contents are compared once, and the verdict is kept for later runs."""

        def work(pair: Pair) -> Sameness:
            one, other = pair
            if self.facts[one].digest == self.facts[other].digest:
                return Sameness.SAME_FILE
            return judge(self._view(one), self._view(other))

        in_order = {pair: self._by_content(pair) for pair in pairs}
        keys = {pair: Key(''.join(self.facts[path].digest for path in pair).encode()) for pair in in_order.values()}
        verdicts = recall(kind, keys, work, 'Comparing images')
        return {pair: Sameness(verdicts[ordered]) for pair, ordered in in_order.items()}

    def _by_content(self, pair: Pair) -> Pair:
        one, other = pair
        return pair if self.facts[one].digest <= self.facts[other].digest else (other, one)

    def _candidates(self, these: Sequence[Path], others: Sequence[Path]) -> np.ndarray:
        from scipy.spatial import KDTree

        asking = self._with_content(these)
        offered = self._with_content(others)
        if not len(asking) or not len(offered):
            return np.empty((0, 2), int)
        # Keys are never farther apart than their thumbnails. `eps` lets the search end early, at a slight risk.
        tree = KDTree(self._keys[offered])
        _, nearest = tree.query(self._keys[asking], CANDIDATES, eps=1, distance_upper_bound=GAP_ON_AVERAGE)
        rows, columns = np.nonzero(nearest < len(offered))
        return np.column_stack([asking[rows], offered[nearest[rows, columns]]])

    def _with_content(self, paths: Sequence[Path]) -> np.ndarray:
        places = np.array([self._places[path] for path in paths], int)
        return places[self._has_content[places]]

    def _thumbnails_agree(self, pairs: np.ndarray) -> np.ndarray:
        first = self._thumbnails[pairs[:, 0]]
        second = self._thumbnails[pairs[:, 1]]
        agree = np.zeros(len(pairs), bool)
        for mirrored in (second, second[:, ::-1]):
            for turns in range(4):
                gaps = np.abs(first - np.rot90(mirrored, turns, (1, 2)))
                close = np.square(gaps).mean((1, 2)) <= GAP_ON_AVERAGE**2
                agree |= close & (gaps.max((1, 2)) <= GAP_ANYWHERE)
        return agree


def _read_view(path: Path) -> np.ndarray:
    pixels = decode(path.read_bytes())
    assert pixels is not None  # It has facts.
    return view_of(pixels)


def _compare_versions(first: np.ndarray, second: np.ndarray) -> Sameness:
    verdict = compare(first, second)
    return Sameness.NEAR if not verdict and is_warp_of(first, second) else verdict
