"""Decoding masks, and measuring how two of them overlap. ``init``, ``check`` and training all read masks here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..support.errors import ExpandError

# A pixel's value: a number, or red, green and blue.
Value = int | tuple[int, ...]
IGNORED = 255
# Marks a packed colour, and lies above any number that a mask may hold.
COLOUR = 1 << 24


def as_value(value: Any) -> Value:
    """A grey is one number, however it was saved."""
    parts = tuple(map(int, value)) if isinstance(value, (list, tuple)) else (int(value),)
    return parts[0] if len(set(parts)) == 1 else parts


def code_of(value: Value) -> int:
    """A value as one integer."""
    if isinstance(value, int):
        return value
    red, green, blue = value
    return COLOUR | red << 16 | green << 8 | blue


def value_of(code: int) -> Value:
    return code if code < COLOUR else (code >> 16 & 255, code >> 8 & 255, code & 255)


def codes_in(image: Image.Image, by_colour: bool) -> np.ndarray:
    """Each pixel's code. A palette image gives its indices, unless it is read ``by_colour``."""
    pixels = _pixels(image, by_colour)
    if pixels.ndim == 2:
        return pixels.astype(np.int32)
    red, green, blue = (pixels[:, :, channel].astype(np.int32) for channel in range(3))
    return np.where((red == green) & (red == blue), red, COLOUR | red << 16 | green << 8 | blue)


def _pixels(image: Image.Image, by_colour: bool) -> np.ndarray:
    if image.mode == 'F':
        numbers = np.asarray(image)
        are_shares = numbers.max() <= 1 and (numbers % 1).any()
        return np.round(numbers * 255 if are_shares else numbers)
    if image.mode in ('1', 'L', 'RGB') or image.mode.startswith('I') or (image.mode == 'P' and not by_colour):
        return np.asarray(image)
    # Transparent pixels are background. Black paint on them shows only in the alpha channel.
    layer = image.convert('RGBA')
    shown = np.asarray(Image.alpha_composite(Image.new('RGBA', image.size, 'black'), layer).convert('RGB'))
    alpha = np.asarray(layer.getchannel('A'))
    return shown if shown.any() or alpha.all() else alpha


def labels_of(codes: np.ndarray, label_of: Mapping[Value, int], rest: int) -> np.ndarray:
    """Each pixel's label. One whose value is not listed gets ``rest``, which may be negative."""
    labels = np.full(codes.shape, rest, np.int16)
    for value, label in label_of.items():
        labels[codes == code_of(value)] = label
    return labels


def confusion_of(truth: np.ndarray, found: np.ndarray, classes: int) -> np.ndarray:
    """Counts of true classes by found ones. A true value that is no class is ignored."""
    if truth.shape != found.shape:
        raise ExpandError('a true mask has another size than its image. In the test pipeline, load it after the Resize')
    counts = (truth < classes) & (found < classes)
    return np.bincount(truth[counts] * classes + found[counts], minlength=classes**2).reshape(classes, classes)


def ious_of(confusion: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither true nor found."""
    shared = confusion.diagonal()
    united = confusion.sum(0) + confusion.sum(1) - shared
    return shared / np.where(united > 0, united, np.nan)
