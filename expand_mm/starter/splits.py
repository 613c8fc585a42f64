"""Which images train, which validate, and which are kept for the test."""

from __future__ import annotations

import collections
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..data.files import read_list, same_name
from ..errors import ExpandError

SPLITS = ('train', 'val', 'test')
HELD_OUT = 0.15
_WORD = re.compile(r'(?<![a-z])(trainval|train|val|test)(ing|id|idation)?(annot|set)?(?![a-z])')


def split_in(parts: Iterable[str]) -> str | None:
    """The split that the last of a path's parts to name one names. ``trainval`` is for us to divide."""
    words = [match[1] for part in parts if (match := _WORD.search(part.lower()))]
    return words[-1].replace('trainval', 'train') if words else None


def divide(samples: Sequence[Any], folder: Any, kind: str, seed: int) -> tuple[dict[str, list[Any]], str]:
    """The user's own split, from folders or lists, with what it lacks drawn by ``seed``; and how it came about."""
    listed = {} if any(sample.split for sample in samples) else _listed(samples, folder, kind)
    parts: dict[str, list[Any]] = {split: [] for split in SPLITS}
    for sample in samples:
        if split := listed.get(sample.image) if listed else sample.split or 'train':
            parts[split].append(sample)
        else:
            folder.findings.note(sample.image, 'images that no split list names are left out')
    folder.findings.raise_faults()
    if not parts['train']:  # All images lie in one folder that happens to be called val or test.
        parts = {'train': [*parts['val'], *parts['test']], 'val': [], 'test': []}
    drawn = [] if parts['val'] else ['val'] if parts['test'] else ['val', 'test']
    if len(parts['train']) <= len(drawn):
        raise ExpandError(f'{folder.root} has too few labelled images to train and validate: {len(samples)}')

    def lot(sample: Any) -> bytes:
        return hashlib.sha256(f'{seed} {"/".join(folder.parts(sample.image))}'.encode(errors='replace')).digest()

    shuffled, count = sorted(parts['train'], key=lot), max(1, round(HELD_OUT * len(parts['train'])))
    for split in drawn:
        parts[split], shuffled = shuffled[:count], shuffled[count:]
    parts = {**parts, 'train': shuffled}
    story = f'{" and ".join(drawn)} drawn with seed {seed}' if drawn else "the folder's own split"
    return {split: sorted(part, key=lambda sample: str(sample.image)) for split, part in parts.items() if part}, story


def _listed(samples: Sequence[Any], folder: Any, kind: str) -> dict[Path, str]:
    names = r'(trainval|train|val|valid|validation|test)([_-]?list)?\.txt'
    lists = [path for path in folder.files if re.fullmatch(names, path.name.lower())]
    usual = 'segmentation' if kind == 'masks' else 'main'
    lists = [path for path in lists if path.parent.name.lower() == usual] or lists
    by_name = collections.defaultdict(list)
    listed: dict[Path, Any] = {}
    for sample in samples:
        by_name[same_name(sample.image.stem)].append(sample.image)
    for path in sorted(lists, key=lambda path: 'trainval' in path.name.lower()):
        split, whole = split_in([path.stem]), 'trainval' in path.name.lower()
        for name in read_list(path, folder.findings):
            # A line may be a path, and may go on with its mask's.
            images = by_name.get(same_name(Path(name).name)) or by_name.get(same_name(Path(name.split()[0]).stem))
            if not images:
                folder.findings.fault(f'{path} ({name})', 'a split list names no labelled image', 'Remove the line')
            for image in images or ():
                if listed.setdefault(image, split) != split and not whole and 'train' in (split, listed[image]):
                    folder.findings.fault(image, 'an image is listed for training and for scoring', 'List it once')
    return listed
