"""Which of a folder's pictures are masks, where the user has not said."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.mask_facts import MOST_VALUES
from ..images.masks import codes_in
from . import words

JPEG = ('.jpg', '.jpeg')
# In a mask, at least this share of the pixels has the value of its neighbour.
FLAT_SHARE = 0.5
# The pictures of a folder are alike, so a few speak for all.
LOOKED_AT = 3


def is_called_mask(path: Path, folders: Sequence[str]) -> bool:
    """By the nearest folder that says either, unless a picture that is no JPEG says so in its own name."""
    if words.MASK_MARK.search(path.stem) and path.suffix.lower() not in JPEG:
        return True
    for part in map(str.lower, reversed(folders)):
        if words.IMAGE_FOLDER.search(part):
            return 'mask' in part
        if words.MASK_FOLDER.search(part):
            return True
    return False


def beside_their_images(pictures: Sequence[Path]) -> set[Path]:
    """Such as ``7.png`` beside ``7.jpg``. The pixels say which of the two is the mask, if either is."""
    namesakes = collections.defaultdict(list)
    for path in pictures:
        namesakes[path.parent, path.stem].append(path)
    twins = collections.defaultdict(list)
    for (parent, _), paths in namesakes.items():
        if len(paths) == 2:
            first, second = sorted(paths, key=lambda path: path.suffix.lower())
            twins[parent, first.suffix.lower(), second.suffix.lower()].append((first, second))
    masks: set[Path] = set()
    above = {folder for parent, _, _ in twins for folder in parent.parents}
    for (parent, _, _), pairs in twins.items():
        if len(pairs) == 1 and parent in above:  # a figure of the data set, in two formats
            continue
        sides = list(zip(*pairs))
        flatness = [min(map(_flatness, side[:LOOKED_AT])) for side in sides]
        if max(flatness) >= FLAT_SHARE and flatness[0] != flatness[1]:
            masks.update(sides[flatness.index(max(flatness))])
    return masks if len(masks) > 1 else set()  # One alone is an image that was saved twice.


def _flatness(path: Path) -> float:
    if path.suffix.lower() in JPEG:
        return 0
    try:
        with Image.open(path) as image:
            codes = codes_in(image, by_colour=False)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return 1  # The reader says what is wrong with it.
    is_flat = codes[:, 1:] == codes[:, :-1]
    if not is_flat.size or len(np.unique(codes[:, 1:][is_flat])) > MOST_VALUES:
        return 0
    return float(is_flat.mean())
