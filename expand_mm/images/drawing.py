"""Boxes and masks drawn on an image."""

from __future__ import annotations

import colorsys
import functools
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

MASK_OPACITY = 0.5
LONGEST_NAME = 40
LUMINANCE = 0.3, 0.59, 0.11
# Lines and letters grow with the image: one pixel of line for this many of its longer side.
PIXELS_PER_LINE = 320


def palette(classes: int) -> np.ndarray:
    """Rows of red, green and blue. Hues are a golden angle apart, so neighbouring labels differ most."""
    colours = []
    for label in range(classes):
        hue = (0.6 + 0.618 * label) % 1
        brightness = 1 - 0.3 * (label // 8 % 2)
        colours.append(colorsys.hsv_to_rgb(hue, 0.9, brightness))
    return (255 * np.array(colours)).astype(np.uint8)


def name_of(label: int, classes: Sequence[str]) -> str:
    """A name that the font cannot show gives way to its label."""
    name = ' '.join(classes[label].split())[:LONGEST_NAME] if label < len(classes) else ''
    return name if name and all(map(_has_glyph, name)) else f'#{label}'


def draw_boxes(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> np.ndarray:
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    line = max(1, round(max(picture.size) / PIXELS_PER_LINE))
    font = _font(6 + 4 * line)
    colours = palette(int(labels.max(initial=0)) + 1)
    for box, label, name in reversed(list(zip(boxes.tolist(), labels, names))):  # The best ones come on top.
        colour = tuple(colours[label].tolist())
        left, right = sorted(box[::2])
        top, bottom = sorted(box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour, width=line)
        if not name:
            continue
        corner = max(left, 0), max(top - font.size - line, 0)
        pen.rectangle(pen.textbbox(corner, name, font), fill=colour)
        is_light = np.dot(colour, LUMINANCE) > 128
        pen.text(corner, name, fill='black' if is_light else 'white', font=font)
    return np.asarray(picture)


def draw_mask(image: np.ndarray, mask: np.ndarray, classes: int) -> np.ndarray:
    """A value that is no class is drawn black."""
    colours = np.vstack([palette(classes), np.zeros((1, 3), np.uint8)])
    return cv2.addWeighted(image, 1 - MASK_OPACITY, colours.take(mask, axis=0, mode='clip'), MASK_OPACITY, 0)


@functools.cache
def _font_path() -> str:
    from matplotlib import get_data_path

    return f'{get_data_path()}/fonts/ttf/DejaVuSans.ttf'


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_font_path(), size)


@functools.cache
def _has_glyph(character: str) -> bool:
    from matplotlib.ft2font import FT2Font

    return bool(FT2Font(_font_path()).get_char_index(ord(character)))
