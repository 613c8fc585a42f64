"""Which images train, which validate and which test, with no picture on two sides."""

from __future__ import annotations

import collections
import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.findings import Findings
from ...data.image_facts import ImageFacts
from ...data.likeness import CLOSE, COPY, NEAR, SAME_FILE, Likeness, Tolerance
from ...formats import words
from ...support.errors import ExpandError
from .own_split import PRECEDENCE
from .stratifying import EVERY_IMAGE, HELD_OUT, Group, draw

SPLITS = ('train', 'val', 'test')
# If keeping alike images apart costs more than this share of them, all are alike, as from a fixed camera.
MOST_LEFT_OUT = 0.25
Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Candidate:
    """What the split knows of one image."""

    name: str  # its path in the folder
    facts: ImageFacts
    classes: Collection[str]
    own: Collection[str]  # the splits that its owner has put it in
    earlier: str | None  # its side when the folder was last read


@dataclass(frozen=True)
class Split:
    sides: list[str | None]  # for each candidate; None leaves it out
    drawn: list[str]


def divide(images: Sequence[Candidate], seed: int, findings: Findings) -> Split:
    """The owner's split, with what it lacks drawn from the training images."""
    likeness = Likeness([image.facts for image in images])
    sides = _own_sides(images, likeness, findings)
    drawn = [] if 'val' in sides else ['val'] if 'test' in sides else ['val', 'test']
    pool = [index for index, side in enumerate(sides) if side == 'train']
    if len(pool) <= len(drawn):
        raise ExpandError(f'there are too few labelled images to train and validate: {len(pool)} could train')
    if not drawn:
        return Split(sides, drawn)

    has_earlier = any(images[index].earlier for index in pool)
    needed = ['train', 'val'] if has_earlier else ['train', *drawn]  # No old image may move to fill a test split.
    for tolerance in (NEAR, CLOSE, COPY, SAME_FILE):
        result = _draw_apart(images, pool, drawn, likeness, tolerance, seed)
        counts = collections.Counter(result.values())
        is_affordable = len(pool) - len(result) <= MOST_LEFT_OUT * len(pool) or tolerance == SAME_FILE
        if is_affordable and all(counts[side] for side in needed):
            break
    else:
        if has_earlier:
            raise ExpandError('the earlier split leaves no image for train or val. Pass another --seed to draw anew')
        raise ExpandError(f'the {len(pool)} images are copies of too few pictures to hold any out. Add other images')
    if tolerance != NEAR:
        findings.remark('the images look so much alike that only closer copies are kept on one side of the split')
    for index in pool:
        sides[index] = result.get(index)
        if index not in result:
            findings.note(images[index].name, 'images that look like one on another side of the split are left out')
    return Split(sides, [side for side in drawn if counts[side]])


def _own_sides(images: Sequence[Candidate], likeness: Likeness, findings: Findings) -> list[str | None]:
    """No file stays both in training and held out, under whatever name."""
    sides = [next((side for side in PRECEDENCE if side in image.own), None) for image in images]
    for image, side in zip(images, sides):
        if side is None:
            findings.note(image.name, 'images that no split list names are left out')
        elif len(image.own) > 1:
            findings.note(image.name, f'images that are in two splits go to {side} alone')
    if 'train' not in sides:  # All images lie in folders that happen to be called val or test.
        return [side and 'train' for side in sides]
    training = [index for index, side in enumerate(sides) if side == 'train']
    held_out = [index for index, side in enumerate(sides) if side in ('val', 'test')]
    copies = likeness.pairs(training, held_out, SAME_FILE)
    what = 'training images that are copies of held-out ones are left out'
    if len(copies) == len(training):  # Nothing would be left to train on, so the other side yields.
        copies = likeness.pairs(held_out, training, SAME_FILE)
        what = 'held-out images that are copies of training ones are left out'
    for index, twin in copies:
        sides[index] = None
        place = f'{images[index].name} (as {images[twin].name})'
        findings.note(place, what)
    return sides


def _draw_apart(
    images: Sequence[Candidate], pool: list[int], drawn: list[str], likeness: Likeness, tolerance: Tolerance, seed: int
) -> dict[int, str]:
    """The side of each image in the pool, but for those that would join two sides."""
    families = _families(images, pool)
    links = [(family[0], other) for family in families for other in family[1:]]
    groups = []
    for members in _connected(pool, links + likeness.pairs(pool, pool, tolerance)):
        groups += _as_groups(members, images, drawn, seed, longest=max(1, int(HELD_OUT * len(pool))))
    draw(groups, drawn)
    sides = {index: group.side for group in groups if group.side for index in group.members}

    # Where a long run of frames was cut, or a new image joins two old groups, the sides touch.
    is_new = {index: images[index].earlier is None for index in pool}
    for yielding, kept in (('train', 'test'), ('train', 'val'), ('val', 'test')):
        these, others = ([index for index, side in sides.items() if side == name] for name in (yielding, kept))
        touching = likeness.pairs(these, others, tolerance)
        for family in families:
            if other := [index for index in family if sides.get(index) == kept]:
                touching += [(index, other[0]) for index in family if sides.get(index) == yielding]
        for one, other_one in touching:
            sides.pop(other_one if is_new[other_one] and not is_new[one] else one, None)
    return sides


def _families(images: Sequence[Candidate], pool: list[int]) -> list[list[int]]:
    """The images whose names show that they were made from one original."""
    by_original = collections.defaultdict(list)
    marked = set()
    for index in pool:
        stem = images[index].name.rpartition('/')[2].rpartition('.')[0]
        original = words.original_name(stem)
        by_original[original].append(index)
        if original != stem:
            marked.add(original)
    return [family for original, family in by_original.items() if original in marked and len(family) > 1]


def _connected(pool: list[int], links: Pairs) -> list[list[int]]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = np.array(links, int).reshape(-1, 2).T
    size = max(pool) + 1
    _, component = connected_components(coo_array((np.ones(len(links)), (first, second)), (size, size)), directed=False)
    members = collections.defaultdict(list)
    for index in pool:
        members[component[index]].append(index)
    return list(members.values())


def _as_groups(
    members: list[int], images: Sequence[Candidate], drawn: list[str], seed: int, longest: int
) -> list[Group]:
    """Old images keep their side, and new ones join them. A run of most of the images is cut, in name order."""
    members = sorted(members, key=lambda index: _natural(images[index].name))
    by_side: dict[str | None, list[int]] = collections.defaultdict(list)
    for index in members:
        earlier = images[index].earlier
        by_side[earlier if earlier in ('train', *drawn) else None].append(index)
    new = by_side.pop(None, [])
    if by_side:
        by_side['train' if 'train' in by_side else next(iter(by_side))] += new
        return [_group(own, images, seed, side) for side, own in by_side.items()]
    if len(new) <= max(2 * longest, len(images) // 2):
        return [_group(new, images, seed)]
    # Val draws the lowest lots and test the highest. The run's two ends touch the rest at only one place each.
    first, middle, last = (_group(own, images, seed) for own in (new[:longest], new[longest:-longest], new[-longest:]))
    first.lot = b''
    last.lot = b'\xff' * (len(last.lot) + 1)
    return [first, middle, last]


def _group(members: list[int], images: Sequence[Candidate], seed: int, side: str | None = None) -> Group:
    counts = collections.Counter(name for index in members for name in (EVERY_IMAGE, *images[index].classes))
    lot = hashlib.sha256(f'{seed} {images[members[0]].name}'.encode(errors='replace')).digest()
    return Group(members, lot, counts, side)


def _natural(name: str) -> list[tuple[str, int]]:
    """``frame_9`` sorts before ``frame_10``."""
    return [(text, int(number or -1)) for text, number in re.findall(r'(\D*)(\d*)', name)]
