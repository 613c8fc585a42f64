"""The facts about each value of a mask file, which are kept until the file changes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..images.masks import COLOUR, Value, as_value, codes_in, value_of
from .cache import remembered
from .findings import Findings
from .record import Size

# Of a mask with more values than this, only the commonest are described.
MOST_VALUES = 256
WINDOW = np.ones((3, 3), np.uint8)


class Usage(NamedTuple):
    """How a mask uses one value, in pixels."""

    pixels: int
    inside: int  # with no other value among their neighbours
    between: int  # with a lower and a higher value among their neighbours, as on a smoothed edge


class MaskFacts(NamedTuple):
    size: Size
    has_channels: bool  # whether the stock loader would give more than one number for each pixel
    is_lossy: bool
    is_complete: bool  # whether `usage` lists every value
    usage: dict[Value, Usage]
    palette: dict[Value, Value]  # the colour of each value, if the file has a palette

    @property
    def has_distinct_colours(self) -> bool:
        """A palette that shows two values in one colour cannot be what the labels mean."""
        return len(set(self.palette.values())) == len(self.palette)


def inspect_masks(paths: Sequence[Path], findings: Findings, by_colour: bool = False) -> dict[Path, MaskFacts]:
    """The facts of each mask that decodes. The others are faults."""
    inspect = functools.partial(_inspect, by_colour=by_colour)
    facts = {}
    for path, found in remembered('colours' if by_colour else 'mask', paths, inspect, 'Checking masks').items():
        if found is None:
            findings.fault(path, 'a mask cannot be read as one picture', 'Save it again as a PNG')
            continue
        (width, height), has_channels, is_lossy, is_complete, rows, colours = found
        usage = {value_of(code): Usage(*counts) for code, *counts in rows}
        palette: dict[Value, Value] = {index: as_value(colour) for index, colour in colours}
        facts[path] = MaskFacts((width, height), has_channels, is_lossy, is_complete, usage, palette)
    return facts


def _inspect(path: Path, by_colour: bool) -> list[object] | None:
    try:
        with Image.open(path) as image:
            if getattr(image, 'n_frames', 1) > 1:
                return None
            codes = codes_in(image, by_colour)
            has_channels = len(image.getbands()) > 1
            is_lossy = image.format == 'JPEG'
            palette = image.getpalette() if image.mode == 'P' and not by_colour else None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    counts = _count(codes)
    commonest = sorted(counts, key=counts.__getitem__, reverse=True)[:MOST_VALUES]
    inside, between = (_count(codes[where]) for where in neighbourhoods(codes))
    rows = [(code, counts[code], inside.get(code, 0), between.get(code, 0)) for code in commonest]
    colours = [(code, palette[3 * code : 3 * code + 3] or [0]) for code in commonest] if palette else []
    return [codes.shape[::-1], has_channels, is_lossy, len(counts) <= MOST_VALUES, rows, colours]


def neighbourhoods(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where pixels are ``inside`` and where they are ``between``, as `Usage` means it."""
    if codes.max() < COLOUR:
        order = codes.astype(np.float32)
    else:  # Greys take their place among the colours.
        order = np.where(codes < COLOUR, codes * 0x010101, codes - COLOUR).astype(np.float32)
    lowest = cv2.erode(order, WINDOW)
    highest = cv2.dilate(order, WINDOW)
    return lowest == highest, (lowest < order) & (order < highest)


def _count(codes: np.ndarray) -> dict[int, int]:
    """Masks are mostly runs of one value, so only the runs are sorted."""
    flat = codes.ravel()
    if not flat.size:
        return {}
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    distinct, which = np.unique(flat[starts], return_inverse=True)
    totals = np.bincount(which, np.diff(starts, append=flat.size))
    return dict(zip(distinct.tolist(), totals.astype(int).tolist()))
