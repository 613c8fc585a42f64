"""The work before and after a raw graph. It is also the model for doing that work on a device."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...images.scaling import Size
from ...images.tiles import abutting_starts, sliding_starts
from .metadata import Feeding, Suppression, TiledCanvas
from .predictor import Detections, Segmentation

INTERPOLATIONS = {'bilinear': cv2.INTER_LINEAR, 'area': cv2.INTER_AREA}
# For each tile, the graph's outputs. Any after the last tile's only filled a batch.
TileOutputs = Iterable[Sequence[np.ndarray]]


@dataclass(frozen=True)
class Tiles:
    feeding: Feeding
    own: Size  # the image's size
    scaled: Size  # its size on the canvas
    canvas: np.ndarray
    corners: list[tuple[int, int]]  # each tile's left and top on the canvas

    def batches(self, batch_size: int) -> Iterator[np.ndarray]:
        width, height = self.feeding.input_size
        for start in range(0, len(self.corners), batch_size):
            batch = np.zeros((batch_size, 3, height, width), np.float32)
            for place, (left, top) in zip(batch, self.corners[start : start + batch_size]):
                place[:] = self.canvas[top : top + height, left : left + width].transpose(2, 0, 1)
            yield batch


def cut(image: np.ndarray, feeding: Feeding) -> Tiles:
    own = image.shape[1], image.shape[0]
    scaled = own
    if feeding.scaling is not None:
        scaled = feeding.scaling.of(own)
        image = cv2.resize(image, scaled, interpolation=INTERPOLATIONS[feeding.scaling.interpolation])
    seen = feeding.canvas.size if feeding.canvas else scaled
    if feeding.margin:
        lefts, tops = map(abutting_starts, seen, feeding.stride)
    else:
        lefts, tops = map(sliding_starts, scaled, feeding.input_size, feeding.stride)
    canvas = np.empty((tops[-1] + feeding.input_size[1], lefts[-1] + feeding.input_size[0], 3), np.float32)
    canvas[:] = feeding.canvas.beyond_colour if feeding.canvas else feeding.pad_colour
    margin = feeding.margin
    canvas[margin : margin + seen[1], margin : margin + seen[0]] = feeding.pad_colour
    canvas[margin : margin + scaled[1], margin : margin + scaled[0]] = image
    corners = [(left, top) for top, left in itertools.product(tops, lefts)]
    return Tiles(feeding, own, scaled, canvas, corners)


def join_boxes(tiles: Tiles, outputs: TileOutputs) -> Detections:
    feeding = tiles.feeding
    assert feeding.suppression is not None
    parts = []
    for corner, (boxes, scores) in zip(tiles.corners, outputs):
        is_candidate = scores > feeding.suppression.min_score
        if feeding.canvas:
            is_candidate &= _on_canvas(corner, feeding.stride, feeding.canvas)[:, None]
        if feeding.suppression.best_class_only:
            is_candidate &= scores == scores.max(1, keepdims=True)
        places, labels = is_candidate.nonzero()
        shift = np.tile(np.array(corner, np.float32) - feeding.margin, 2)
        parts.append((boxes[places] + shift, scores[places, labels], labels))
    boxes, scores, labels = map(np.concatenate, zip(*parts))
    if feeding.suppression.clip_to is not None:
        boxes = boxes.clip(0, np.tile(np.array(feeding.suppression.clip_to, np.float32), 2))
    kept = _suppress(Detections(boxes, scores, labels), feeding.suppression)
    factors = feeding.scaling.factors(tiles.own) if feeding.scaling else (1, 1)
    return Detections(boxes[kept] / np.tile(np.array(factors, np.float32), 2), scores[kept], labels[kept])


def _on_canvas(corner: tuple[int, int], core: Size, canvas: TiledCanvas) -> np.ndarray:
    """For each place of a tile, whether its whole cell lies on the canvas."""
    levels = []
    for stride, places in canvas.levels:
        columns, rows = (np.arange(stride, side + 1, stride) + start for side, start in zip(core, corner))
        levels.append(np.outer(rows <= canvas.size[1], columns <= canvas.size[0]).repeat(places))
    return np.concatenate(levels)


def _suppress(found: Detections, rule: Suppression) -> np.ndarray:
    """The indices of the boxes that stay, the best first."""
    rectangles = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    kept = []
    for label in np.unique(found.labels):
        members = np.flatnonzero(found.labels == label)
        survivors = cv2.dnn.NMSBoxes(rectangles[members], found.scores[members], 0, rule.iou)  # type: ignore[arg-type]
        kept += members[list(survivors)].tolist()
    kept.sort(key=lambda index: -found.scores[index])
    return np.array(kept[: rule.max_boxes], int)


def join_logits(tiles: Tiles, outputs: TileOutputs) -> Segmentation:
    width, height = tiles.feeding.input_size
    total = None
    count = np.zeros(tiles.canvas.shape[:2], np.float32)
    for (left, top), (logits,) in zip(tiles.corners, outputs):
        if total is None:
            total = np.zeros((len(logits), *count.shape), np.float32)
        total[:, top : top + height, left : left + width] += logits
        count[top : top + height, left : left + width] += 1
    assert total is not None
    shown = (total / count)[:, : tiles.scaled[1], : tiles.scaled[0]]
    return Segmentation(labels_at(shown, tiles.own))


def labels_at(logits: np.ndarray, size: Size) -> np.ndarray:
    """The best class of each pixel, once the logits are scaled to ``size``. They take their turns, to save memory."""
    best = cv2.resize(logits[0], size)
    labels = np.zeros(best.shape, np.int64)
    for label in range(1, len(logits)):
        own = cv2.resize(logits[label], size)
        np.putmask(labels, own > best, label)
        np.maximum(best, own, out=best)
    return labels
