"""The split that a folder's owner has made. One source decides it, and no other may hold out an image that trains."""

from __future__ import annotations

import collections
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...data.findings import At
from ...data.image_facts import ImageFacts
from ...data.record import Sample
from ...formats.folder import Folder
from ...formats.known import Found
from ...formats.unused import Reason
from ...support.errors import ExpandError, advice
from .listed_images import Images
from .split_lists import (
    BOTH,
    HELD_OUT,
    PLAIN_ENDINGS,
    Members,
    Statement,
    read_statement,
    statements_in,
    without_repeats,
)
from .split_names import PRECEDENCE, FolderNames, unclear
from .wishes import Wishes

Sides = dict[Path, set[str]]
NAMED = 8
# VOC keeps lists for each of its tasks in these folders.
VOC_TASKS = ('main', 'segmentation', 'layout', 'action')


@dataclass(frozen=True)
class Listed:
    """The lists in force. A split that they fill has no other images."""

    statements: list[Statement]
    members: Members


def own_sides(
    samples: Sequence[Sample],
    facts: Mapping[Path, ImageFacts],
    folder: Folder,
    found: Found,
    classes: Collection[str],
    wishes: Wishes,
) -> Sides:
    """The splits that each image is said to be in. An image with none is left out."""
    images = Images(folder.images, folder)
    statements = statements_in(folder, images, {*found.files, *found.of_single_images})
    if wishes.draw_split:
        for statement in statements:
            _leave_out(statement, Reason.LIST_OVERRULED, folder)
        return {sample.image: {'train'} for sample in samples}

    statements = _of_labelled(_of_own_task(statements, samples[0].is_mask, folder), facts, folder)
    lists, places = _lists_and_folders(wishes.split_places, folder)
    names = FolderNames(samples, folder, classes, places)
    flagged = {side for side, given in wishes.split_places.items() if given}
    listed = _from_flags(lists, samples, images) if flagged else _from_files(statements, names.has_split, folder)
    for statement in listed.statements:
        _consult(statement, facts, folder)
    folder.findings.raise_faults()

    sides = _combined(samples, listed, names)
    if not flagged and not listed.members:
        _settle_strays(samples, sides, names, facts, folder)
    chosen = listed.members.get('train', set()) if flagged else set()
    by_default = {
        sample.image
        for sample in samples
        if sides.get(sample.image) == {'train'} and sample.image not in chosen and not names.is_given(sample)
    }
    has_split = bool(flagged or listed.members.keys() & HELD_OUT or names.has_split)
    for statement in statements:
        if statement.path not in {each.path for each in listed.statements}:
            if _is_contradicted(statement, by_default, flagged, has_split):
                raise _refusal(statement, statements, folder)
            _leave_out(statement, Reason.LIST_OVERRULED if flagged else Reason.LIST_AGREES, folder)
    return sides


def _leave_out(statement: Statement, reason: Reason, folder: Folder) -> None:
    for path in (statement.path, *statement.lists):
        folder.leave_out(path, reason)


def _of_own_task(statements: list[Statement], has_masks: bool, folder: Folder) -> list[Statement]:
    own_task = 'segmentation' if has_masks else 'main'
    tasks = {statement.path: statement.path.parent.name.lower() for statement in statements}
    if own_task not in tasks.values():
        return statements
    kept = []
    for statement in statements:
        if tasks[statement.path] in VOC_TASKS and tasks[statement.path] != own_task:
            _leave_out(statement, Reason.LIST_OF_OTHER_TASK, folder)
        else:
            kept.append(statement)
    return kept


def _of_labelled(statements: list[Statement], labelled: Collection[Path], folder: Folder) -> list[Statement]:
    """Lists of unlabelled images say nothing. One whose lines fit no image at all may be misread, so it stays."""
    kept = []
    for statement in statements:
        named = set().union(*statement.members.values())
        if named.isdisjoint(labelled) and (named or not (statement.missing or statement.trouble)):
            _leave_out(statement, Reason.LIST_OF_NOTHING, folder)
        else:
            kept.append(statement)
    return kept


def _lists_and_folders(
    given: Mapping[str, Sequence[str]], folder: Folder
) -> tuple[dict[str, list[Path]], dict[str, list[str]]]:
    """A list's path may start in the folder, or where the user stands."""
    lists = collections.defaultdict(list)
    places = collections.defaultdict(list)
    for side, texts in given.items():
        for text in texts:
            paths = [path for path in (folder.root / text, Path(text).expanduser().resolve()) if path.is_file()]
            if paths:
                lists[side].append(paths[0])
            else:
                places[side].append(text)
    return lists, places


def _from_flags(lists: Mapping[str, Sequence[Path]], samples: Sequence[Sample], images: Images) -> Listed:
    """A file that names its splits within gives the flag's own. A label file stands for the images that it labels."""
    statements = []
    members: Members = {}
    for side, paths in lists.items():
        for path in paths:
            statement = read_statement(path, side, images)
            images.folder.findings.raise_faults()
            if statement.trouble:
                raise ExpandError(f'--{side} {path} cannot be read: {statement.trouble}')
            labelled = {sample.image for sample in samples if sample.source == path}
            if labelled and not statement.is_whole:
                statement = Statement(path, members={side: labelled})
            own = _members_of([statement]).get(side)
            if not own:
                lines = f', such as {statement.missing[0]!r}' if statement.missing else ''
                raise ExpandError(f'--{side} {path}: none of its lines for {side}{lines} names an image of the folder')
            statement.members = {side: own}
            statements.append(statement)
            members.setdefault(side, set()).update(own)
    return Listed(statements, members)


def _from_files(statements: list[Statement], has_split_folders: bool, folder: Folder) -> Listed:
    """A file of the whole split comes first, then the folders' names, and then one list for each split."""
    whole = [statement for statement in statements if statement.is_whole and statement.members.keys() & HELD_OUT]
    if whole:
        nearest = min(whole, key=lambda statement: len(statement.path.parts))
        return Listed([nearest], _members_of([nearest]))
    if has_split_folders:
        return Listed([], {})
    bare = [each for each in statements if each.is_bare and not each.is_whole and any(each.members.values())]
    bare = [each for each in bare if each.path.suffix.lower() in PLAIN_ENDINGS] or bare
    first_of: dict[str, Statement] = {}
    for statement in bare:
        (side,) = statement.members
        if first_of.setdefault(side, statement).members != statement.members:
            raise _refusal(first_of[side], statements, folder)
    chosen = list(first_of.values())
    return Listed(chosen, without_repeats(_members_of(chosen)))


def _members_of(statements: Sequence[Statement]) -> Members:
    members: Members = {}
    for statement in statements:
        for side, own in statement.members.items():
            members.setdefault(side, set()).update(own)
    if of_both := members.pop(BOTH, None):
        members.setdefault('train', set()).update(of_both - members.get('val', set()))
    return members


def _consult(statement: Statement, facts: Mapping[Path, ImageFacts], folder: Folder) -> None:
    spoken_of = {path: [side] for path, side in statement.lists.items()}
    spoken_of[statement.path] = list(statement.members)
    for path, sides in spoken_of.items():
        if path.is_relative_to(folder.root):
            sides = [*sides, 'train', 'val'] if BOTH in sides else sides
            folder.consulted[path] = [*folder.consulted.get(path, ()), *sides]
    for line in statement.missing:
        folder.findings.note(At(statement.path, line), 'lines of split lists that name no image are passed over')
    for line, options in statement.unclear:
        if len({facts[image].digest for image in options if image in facts}) > 1:
            remedy = f'Add its folder, choose the images with --images, or pass {advice("--draw-split")}'
            folder.findings.fault(At(statement.path, line), 'a line of a split list fits several images', remedy)


def _combined(samples: Sequence[Sample], listed: Listed, names: FolderNames) -> Sides:
    """An image that no list names has its folder's side, or else trains; unless a list fills that side."""
    sides: Sides = collections.defaultdict(set)
    for sample in samples:
        if own := {side for side, members in listed.members.items() if sample.image in members}:
            sides[sample.image] |= own
            continue
        side = names.side_of(sample, strict='train' not in listed.members) or 'train'
        if side not in listed.members or names.is_given(sample):
            sides[sample.image].add(side)
    return sides


def _settle_strays(
    samples: Sequence[Sample], sides: Sides, names: FolderNames, facts: Mapping[Path, ImageFacts], folder: Folder
) -> None:
    """Beside a folder for training, one with no split's name may hold anything. Mere copies of the others can go."""
    named = {sample.image: side for sample in samples if (side := names.side_of(sample))}
    if 'train' not in named.values():
        return
    placed = {facts[image].digest for image in named}
    for image in [image for image in sides if image not in named]:
        if facts[image].digest not in placed:
            name = '/'.join(folder.folders(image)) or '.'
            raise unclear(name, 'lies beside the training images, and names no split')
        del sides[image]


def _is_contradicted(statement: Statement, training: set[Path], flagged: Collection[str], has_split: bool) -> bool:
    """Whether passing this list over would go against it. ``training`` has the images that no flag has put there."""
    if statement.trouble:
        return not flagged and bool(training)
    if not any(statement.members.values()):
        return not has_split and bool(training)
    held_out = [own for side, own in statement.members.items() if side in HELD_OUT and side not in flagged]
    if any(not training.isdisjoint(own) for own in held_out):
        return True
    listed = set().union(*statement.members.values())
    return not has_split and not statement.is_whole and not training <= listed


def _refusal(culprit: Statement, statements: Sequence[Statement], folder: Folder) -> ExpandError:
    pool = f'{advice("--draw-split")} to pool all images'
    if culprit.trouble:
        return ExpandError(
            f'{culprit.path} looks like a split list, but {culprit.trouble}. Mend it, name the splits with --train, '
            f'--val and --test, or pass {pool}'
        )
    if not any(culprit.members.values()):
        return ExpandError(
            f'no line of {culprit.path} names an image of the folder, such as {culprit.missing[0]!r}. '
            f'Mend it, or pass {pool}'
        )
    usable = [statement for statement in statements if any(statement.members.values())]
    names = [folder.name(statement.path) for statement in sorted(usable, key=lambda each: each is not culprit)]
    shown = ', '.join(names[:NAMED]) + (', ...' if names[NAMED:] else '')
    example = advice(*_as_flags(_example_for(culprit, usable), folder))
    return ExpandError(
        f'these look like split lists, and nothing says which of them count: {shown}. '
        f'Name those that do, as with {example}, or pass {pool}'
    )


def _example_for(culprit: Statement, statements: Sequence[Statement]) -> list[Statement]:
    """The lists that go with the culprit. Those of other images, such as another site's, can count beside them."""
    families = collections.defaultdict(list)
    for statement in sorted(statements, key=lambda each: each.family != culprit.family):
        families[statement.family].append(statement)
    example: list[Statement] = []
    covered: set[Path] = set()
    for family in families.values():
        own = set().union(*_members_of(family).values())
        if covered.isdisjoint(own):
            example += family
            covered |= own
    return example


def _as_flags(statements: Sequence[Statement], folder: Folder) -> list[str]:
    words = []
    for side in reversed(PRECEDENCE):
        own = [statement for statement in statements if side in statement.members]
        if side == 'train' and not own:
            own = [statement for statement in statements if BOTH in statement.members]
        if own:
            words += [f'--{side}', *(folder.name(statement.path) for statement in own)]
    return words
