"""The files that ``predict`` writes for one image. Each carries a mark, so that no other file is taken for one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from ..deploy.predictors.predictor import Detections, Prediction, Predictor
from ..images.drawing import draw_boxes, draw_mask, name_of, palette
from ..images.pixels import for_display
from ..support.files import atomic, write_text

MARK = 'expand-mm predict'
# How a file of boxes starts, which serves as its mark.
BOXES_START = b'{"bboxes": ['
HEADER_BYTES = 4096
JPEG_QUALITY = 92


def files(name: Path, predictor: Predictor) -> list[Path]:
    """The picture, and the predictions."""
    return [Path(f'{name}.jpg'), Path(f'{name}.png' if predictor.facts.has_masks else f'{name}.json')]


def write(name: Path, image: np.ndarray, found: Prediction, predictor: Predictor) -> None:
    picture_path, path = files(name, predictor)
    name.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(found, Detections):
        write_text(path, boxes_text(found, predictor.classes))
    else:
        write_mask(path, found.mask, len(predictor.classes))
    picture = Image.fromarray(draw(for_display(image, predictor.facts.window), found, predictor.classes))
    with atomic(picture_path) as partial:
        picture.save(partial, 'JPEG', quality=JPEG_QUALITY, comment=MARK)


def draw(image: np.ndarray, found: Prediction, classes: Sequence[str]) -> np.ndarray:
    """On a copy of an 8-bit RGB image."""
    if isinstance(found, Detections):
        names = [f'{name_of(label, classes)} {score:.2f}' for label, score in zip(found.labels, found.scores)]
        return draw_boxes(image, found.boxes, found.labels, names)
    return draw_mask(image, found.mask, len(classes))


def boxes_text(found: Detections, classes: Sequence[str]) -> str:
    labels = found.labels.tolist()
    names = [classes[label] if label < len(classes) else None for label in labels]
    return json.dumps(
        {'bboxes': found.boxes.tolist(), 'scores': found.scores.tolist(), 'labels': labels, 'names': names}
    )


def write_mask(path: Path, labels: np.ndarray, classes: int) -> None:
    mask = Image.fromarray(labels.astype(np.uint8 if classes <= 256 else np.uint16))
    if mask.mode == 'L':  # The values stay labels, and a viewer shows them in colour.
        mask.putpalette(palette(classes).tobytes())
    notes = PngImagePlugin.PngInfo()
    notes.add_text('Software', MARK)
    with atomic(path) as partial:
        mask.save(partial, 'PNG', pnginfo=notes, compress_level=1)


def is_ours(path: Path) -> bool:
    """Whether the file can be an earlier output, and so is no image or label of the user's."""
    if path.suffix not in ('.jpg', '.png', '.json'):  # No label or training image has a video's endings.
        return True
    with open(path, 'rb') as file:
        header = file.read(HEADER_BYTES)
    return MARK.encode() in header or header.startswith(BOXES_START)
