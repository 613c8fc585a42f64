"""Which images train, which validate and which test, with no picture on two sides."""

from __future__ import annotations

import collections
import hashlib
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data.image_facts import ImageFacts
from ...data.likeness import Likeness, Pair
from ...formats.folder import Folder
from ...formats.unused import Reason
from ...images.sameness import Sameness
from ...support.errors import ExpandError, advice
from .kinship import Kinship
from .split_names import PRECEDENCE
from .stratifying import EVERY_IMAGE, HELD_OUT, Group, draw

SPLITS = ('train', 'val', 'test')
# If keeping near images apart costs more than this share of them, all are near, as those of a still scene are.
MOST_LEFT_OUT = 0.25
# Each image is compared with few others, so a draw may show kin that were missed. It is then made again.
MOST_DRAWS = 8
Sides = dict[Path, str]


@dataclass(frozen=True)
class Candidate:
    """What the split knows of one image."""

    path: Path
    classes: Collection[str]
    content: Hashable  # equal for images that are labelled alike
    own: Collection[str]  # the splits that its owner has put it in
    earlier: str | None  # its side when the folder was last read


@dataclass(frozen=True)
class Split:
    sides: Sides  # An image that is left out is not in it, and the folder knows why.
    drawn: list[str]


def divide(candidates: Sequence[Candidate], facts: Mapping[Path, ImageFacts], seed: int, folder: Folder) -> Split:
    """The owner's split, with what it lacks drawn from the training images."""
    likeness = Likeness(facts)
    sides = _own_sides(candidates, likeness, folder)
    present = set(sides.values())
    drawn = [] if 'val' in present else ['val'] if 'test' in present else ['val', 'test']
    pool = {each.path: each for each in candidates if sides.get(each.path) == 'train'}
    if len(pool) <= len(drawn):
        pooling = f'. Pass {advice("--draw-split")} to pool all images' if len(candidates) > max(len(pool), 2) else ''
        raise ExpandError(f'there are too few labelled images to train and validate: {len(pool)} could train{pooling}')
    if not drawn:
        return Split(sides, drawn)
    result = _best_draw(pool, drawn, likeness, seed, folder)
    for path in pool:
        del sides[path]
    return Split(sides | result, [side for side in drawn if side in result.values()])


def _own_sides(candidates: Sequence[Candidate], likeness: Likeness, folder: Folder) -> Sides:
    sides = {}
    for image in candidates:
        if image.own:
            sides[image.path] = next(side for side in PRECEDENCE if side in image.own)
        if len(image.own) > 1:
            folder.findings.note(image.path, f'images that are in two splits go to {sides[image.path]} alone')
    if 'train' not in sides.values():  # All images lie in folders that happen to be called val or test.
        sides = dict.fromkeys(sides, 'train')
    _drop_duplicates(candidates, sides, likeness, folder)
    _drop_across_splits(sides, likeness, folder)
    unlisted = [image.path for image in candidates if not image.own]
    for path, twin in likeness.same_files(unlisted, list(sides)):
        folder.leave_out(path, Reason.DUPLICATE, folder.name(twin))
    for path in unlisted:
        folder.leave_out(path, Reason.NOT_LISTED)
    return sides


def _drop_duplicates(candidates: Sequence[Candidate], sides: Sides, likeness: Likeness, folder: Folder) -> None:
    """A file that is kept in two folders of one split, and is labelled alike in both, counts once."""
    first_with: dict[Hashable, Path] = {}
    for image in candidates:
        if image.path in sides:
            first = first_with.setdefault(
                (sides[image.path], likeness.facts[image.path].digest, image.content), image.path
            )
            if first.parent != image.path.parent:
                del sides[image.path]
                folder.leave_out(image.path, Reason.DUPLICATE, folder.name(first))


def _drop_across_splits(sides: Sides, likeness: Likeness, folder: Folder) -> None:
    """No file stays both in training and held out, under whatever name."""
    training = [path for path, side in sides.items() if side == 'train']
    held_out = [path for path, side in sides.items() if side != 'train']
    copies = likeness.same_files(training, held_out)
    if len(copies) == len(training):  # Nothing would be left to train on, so the other side yields.
        copies = likeness.same_files(held_out, training)
    for path, twin in copies:
        del sides[path]
        folder.leave_out(path, Reason.ACROSS_SPLITS, folder.name(twin))


def _best_draw(
    pool: Mapping[Path, Candidate], drawn: list[str], likeness: Likeness, seed: int, folder: Folder
) -> Sides:
    """It keeps near images on one side if it can afford to, or else copies, or else identical files."""
    kinship = Kinship({path: image.classes for path, image in pool.items()}, likeness)
    has_earlier = any(image.earlier for image in pool.values())
    classes = {name for image in pool.values() for name in image.classes}
    for level in (Sameness.NEAR, Sameness.COPY, Sameness.SAME_FILE):
        for _ in range(MOST_DRAWS):
            sides = _draw(pool, kinship.groups(level), drawn, seed, folder)
            touching = _touching(sides, kinship, level)
            if not kinship.learn(touching, level):
                break
        left_out = _part_sides(sides, touching, pool)
        trained = {name for path, side in sides.items() if side == 'train' for name in pool[path].classes}
        is_affordable = len(left_out) <= MOST_LEFT_OUT * len(pool) and (has_earlier or trained == classes)
        if {'train', 'val'} <= set(sides.values()) and (is_affordable or level == Sameness.SAME_FILE):
            break
    else:
        if has_earlier:
            raise ExpandError(
                f'the earlier split leaves no image for train or val. Pass {advice("--seed", seed + 1)} to draw anew. '
                'Under --from, val needs images that the earlier model has not trained on'
            )
        raise ExpandError(f'the {len(pool)} images are copies of too few pictures to hold any out. Add other images')
    if level != Sameness.NEAR and kinship.groups(level) != kinship.groups(Sameness.NEAR):
        folder.findings.remark('the images are so much alike that only closer copies are kept on one side of the split')
    for path, twin in left_out.items():
        folder.leave_out(path, Reason.JOINS_SIDES, folder.name(twin))
    return sides


def _draw(pool: Mapping[Path, Candidate], kin: list[set[Path]], drawn: list[str], seed: int, folder: Folder) -> Sides:
    groups = []
    for members in kin:
        groups += _as_groups([pool[path] for path in sorted(members)], len(pool), drawn, seed, folder)
    draw(groups, drawn)
    return {path: group.side for group in groups if group.side for path in group.members}


def _touching(sides: Sides, kinship: Kinship, level: Sameness) -> list[Pair]:
    """Images on two sides that show one picture. The first of each pair is on the side that would yield."""
    pairs = []
    for yielding, kept in (('train', 'test'), ('train', 'val'), ('val', 'test')):
        these, others = ([path for path, side in sides.items() if side == name] for name in (yielding, kept))
        pairs += kinship.confirmed_between(these, others, level)
    return pairs


def _part_sides(sides: Sides, touching: Sequence[Pair], pool: Mapping[Path, Candidate]) -> dict[Path, Path]:
    """Where a long run of frames was cut, or a new image joins two old groups, images must go. Each with its twin."""
    left_out = {}
    for one, other in touching:
        if pool[one].earlier and not pool[other].earlier:
            one, other = other, one
        if one in sides and other in sides:
            del sides[one]
            left_out[one] = other
    return left_out


def _as_groups(members: list[Candidate], total: int, drawn: list[str], seed: int, folder: Folder) -> list[Group]:
    """Old images keep their side, and new ones join them. A run of most of the images is cut, in name order."""

    def group(own: list[Candidate], side: str | None = None) -> Group:
        counts = collections.Counter(name for image in own for name in (EVERY_IMAGE, *image.classes))
        lot = hashlib.sha256(f'{seed} {folder.name(own[0].path)}'.encode(errors='replace')).digest()
        return Group([image.path for image in own], lot, counts, side)

    by_side: dict[str | None, list[Candidate]] = collections.defaultdict(list)
    for image in sorted(members, key=lambda image: _natural(folder.name(image.path))):
        by_side[image.earlier if image.earlier in ('train', *drawn) else None].append(image)
    new = by_side.pop(None, [])
    if by_side:
        by_side['train' if 'train' in by_side else next(iter(by_side))] += new
        return [group(own, side) for side, own in by_side.items()]
    longest = max(1, int(HELD_OUT * total))
    if len(new) <= max(2 * longest, total // 2):
        return [group(new)]
    # Val draws the lowest lots and test the highest. The run's two ends touch the rest at only one place each.
    first, middle, last = map(group, (new[:longest], new[longest:-longest], new[-longest:]))
    first.lot = b''
    last.lot = b'\xff' * (len(last.lot) + 1)
    return [first, middle, last]


def _natural(name: str) -> list[tuple[str, int]]:
    """``frame_9`` sorts before ``frame_10``."""
    return [(text, int(number or -1)) for text, number in re.findall(r'(\D*)(\d*)', name)]
