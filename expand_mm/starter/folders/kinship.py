"""Which images a drawn split keeps together.

A name or a thumbnail nominates two images. Keeping a few together costs nothing, so that needs no proof. Before a
nomination may skew the split or leave an image out, the pixels must confirm it.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from ...data.likeness import Likeness, Pair
from ...formats import words
from ...images.sameness import Sameness
from .stratifying import EVERY_IMAGE, HELD_OUT

# A group is small if it has at most this many images, and no more of any class than a held-out split wants.
FEW = 12


class Kinship:
    def __init__(self, classes_of: Mapping[Path, Collection[str]], likeness: Likeness) -> None:
        self._classes_of = classes_of
        self._likeness = likeness
        self._totals = self._counts(classes_of)
        paths = list(classes_of)
        self._by_name = _nominated_by_name(paths)
        self._by_look = likeness.nominated(paths, paths)
        self._known: dict[Sameness, list[Pair]] = {}
        nominated = self._joined([*self._by_name, *self._by_look])
        self._in_doubt = {path for group in nominated.subsets() if not self._is_small(group) for path in group}

    def groups(self, level: Sameness) -> list[set[Path]]:
        """Images confirmed at ``level`` share a group. Other nominated ones do while their group stays small."""
        sets = self._joined(self._confirmed_pairs(level))
        in_large = {path for group in sets.subsets() if len(group) > FEW for path in group}
        for one, other in (*self._by_name, *self._by_look):
            if in_large.isdisjoint((one, other)) and self._is_small(sets.subset(one) | sets.subset(other)):
                sets.merge(one, other)
        return sets.subsets()

    def learn(self, confirmed: Iterable[Pair], level: Sameness) -> bool:
        """Whether any of these pairs was not yet known to belong together."""
        known = self._confirmed_pairs(level)
        sets = self._joined(known)
        new = [pair for pair in confirmed if not sets.connected(*pair)]
        known += new
        return bool(new)

    def _confirmed_pairs(self, level: Sameness) -> list[Pair]:
        if level not in self._known:
            by_name = [pair for pair in self._by_name if pair[0] in self._in_doubt]
            by_look = [pair for pair in self._by_look if pair[0] in self._in_doubt]
            self._known[level] = self._confirmed(by_name, by_look, level)
        return self._known[level]

    def _joined(self, pairs: Iterable[Pair]) -> DisjointSet:
        sets = DisjointSet(self._classes_of)
        for pair in pairs:
            sets.merge(*pair)
        return sets

    def confirmed_between(self, these: Sequence[Path], others: Sequence[Path], level: Sameness) -> list[Pair]:
        """Pairs of one of ``these`` and one of ``others``."""
        first, second = set(these), set(others)
        both_ways = [*self._by_name, *((other, one) for one, other in self._by_name)]
        by_name = [(one, other) for one, other in both_ways if one in first and other in second]
        return self._confirmed(by_name, self._likeness.nominated(these, others), level)

    def _confirmed(self, by_name: list[Pair], by_look: list[Pair], level: Sameness) -> list[Pair]:
        verdicts = self._likeness.judged(by_look) | self._likeness.judged_as_versions(by_name)
        return [pair for pair, verdict in verdicts.items() if verdict >= level]

    def _counts(self, paths: Iterable[Path]) -> collections.Counter[Hashable]:
        return collections.Counter(name for path in paths for name in (EVERY_IMAGE, *self._classes_of[path]))

    def _is_small(self, group: Collection[Path]) -> bool:
        shares = (count / self._totals[name] for name, count in self._counts(group).items() if count > 1)
        return len(group) <= FEW and all(share <= HELD_OUT for share in shares)


def _nominated_by_name(paths: Sequence[Path]) -> list[Pair]:
    """Images whose names may say that they were made from one original."""
    families = collections.defaultdict(list)
    marked = set()
    for path in paths:
        original = words.original_name(path.stem)
        families[original].append(path)
        if original != path.stem:
            marked.add(original)
    pairs = []
    for original in sorted(marked):
        family = sorted(families[original], key=lambda path: path.stem != original)
        for previous, path in itertools.pairwise(family):  # All pairs would take quadratic time.
            pairs += [(path, partner) for partner in dict.fromkeys([family[0], previous])]
    return pairs
