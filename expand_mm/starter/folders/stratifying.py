"""Drawing val and test from groups of images, so that each gets its share of every class."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

HELD_OUT = 0.15
# Every image counts as this class, so that the splits get their share of the images too.
EVERY_IMAGE = object()


@dataclass
class Group:
    """Images that must stay on one side."""

    members: list[Path]
    lot: bytes  # its place in the draw, which depends on no other group
    counts: collections.Counter[Hashable]  # how many of its images show each class
    side: str | None = None


def draw(groups: Sequence[Group], sides: Sequence[str]) -> None:
    """Give a side to each group that has none: one of ``sides``, or else train.

    This is iterative stratification (Sechidis et al., 2011): the rarest class chooses first.
    """
    new = [group for group in groups if group.side is None]
    holders = collections.defaultdict(list)
    for group in sorted(groups, key=lambda group: group.lot):
        for name in group.counts:
            holders[name].append(group)
    by_rarity = sorted(holders.keys() - {EVERY_IMAGE}, key=lambda name: (len(holders[name]), str(name)))
    for name in [*by_rarity, EVERY_IMAGE]:
        for side in sides:
            # The two sides draw from opposite ends, so that a change in one does not shift the other.
            _fill(side, name, holders[name][::-1] if side == 'test' else holders[name])
        for group in holders[name]:
            group.side = group.side or 'train'
    for side in sides:
        if not any(group.side == side for group in groups):
            _give_one(side, new, [group for group in groups if group.side == 'train'])


def _give_one(side: str, new: Sequence[Group], training: Sequence[Group]) -> None:
    """In a tiny set, every group may be the only one with some class. Val needs one all the same, and test does not."""
    holders = collections.Counter(name for group in training for name in group.counts)

    def cost(group: Group) -> tuple[int, int, int, bytes]:
        return lost_with(group), len(group.members), len(group.counts), group.lot

    def lost_with(group: Group) -> int:
        return sum(holders[name] == 1 for name in group.counts)

    cheapest = min((group for group in new if group.side == 'train'), key=cost, default=None)
    if cheapest and len(training) > 1 and (side == 'val' or not lost_with(cheapest)):
        cheapest.side = side


def _fill(side: str, name: Hashable, holders: list[Group]) -> None:
    goal = HELD_OUT * sum(group.counts[name] for group in holders)
    held = sum(group.counts[name] for group in holders if group.side == side)
    free = [group for group in holders if group.side is None]
    spare = len(free) - (not any(group.side == 'train' for group in holders))  # Training needs each class first.
    for group in free:
        if spare > 0 and held + group.counts[name] / 2 <= goal:
            group.side = side
            held += group.counts[name]
            spare -= 1
    if not held and spare > 0:
        min(free, key=lambda group: group.counts[EVERY_IMAGE]).side = side
