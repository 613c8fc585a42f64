"""Holding an exported model against the stock pipeline and the stock model, on real images."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from torch import Tensor

from ...support.errors import ExpandError
from ..predictors import feeding
from ..predictors.checkpoint_predictor import CheckpointPredictor, prediction_in
from ..predictors.onnx_predictor import OnnxPredictor, RawPredictor
from ..predictors.predictor import Detections, Segmentation
from ..predictors.trained import Trained
from .heads import decoder_of
from .preparing import Preparation

# Rounding can flip a close call between two classes or two boxes, and nothing more.
SAME_PIXELS = 0.995
SAME_BOXES = 0.95
BOX_ERROR = 2e-3  # as a share of the image's longer side
SCORE_ERROR = 2e-3
GREY_ERROR = 1.01
# Scores nearer than this are a tie.
TIE = 1e-6
# What is cut from one image, to show whether the trace has fixed a size.
CROP = 32
ENOUGH_PIXELS = 12_000_000
# PyTorch's mask is taken at the image's own size, unless its logits would be more values than this.
MOST_LOGITS = 2**25


@dataclass
class Agreement:
    unit: str
    images: int = 0
    agreeing: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f'{self.agreeing:,} of {self.total:,} {self.unit} agree with PyTorch on {self.images} images'

    def require(self) -> None:
        least = SAME_PIXELS if self.unit == 'pixels' else SAME_BOXES
        if self.agreeing < least * self.total:
            raise ExpandError(f'the ONNX model is not the trained one, and is not written: only {self}')


@torch.no_grad()
def compare(trained: Trained, exported: OnnxPredictor, paths: Sequence[str]) -> Agreement:
    """Inputs and outputs are compared apart, since OpenCV's own rounding would hide a small fault in the second."""
    stock = CheckpointPredictor(trained)
    agreement = Agreement('pixels' if trained.facts.has_masks else 'boxes')
    for name, image in _images(exported, paths):
        data = trained.model.data_preprocessor(stock.prepare(image), False)
        inputs = _inputs(trained, exported, image, data['inputs'], name)
        found = exported.predict(image)
        if isinstance(found, Segmentation):
            same = _same_pixels(trained, exported, image, found.mask, inputs, data['data_samples'])
            agreeing = int(same.sum())
            total = same.size
        else:
            expected = prediction_in(trained.model(inputs, data['data_samples'], mode='predict')[0])
            assert isinstance(expected, Detections)
            decoder = decoder_of(trained.model)
            expected = expected.best(decoder.max_boxes)  # A graph needs a limit, and YOLOX's head has none.
            if isinstance(exported, RawPredictor):  # It has one threshold where a head may have two.
                found = found.above(decoder.score_thr)
                expected = expected.above(decoder.score_thr)
            candidates = functools.partial(_candidates, trained.model, inputs, data['data_samples'])
            agreeing, total = same_boxes(expected, found, candidates, max(image.shape))
        agreement.images += 1
        agreement.agreeing += agreeing
        agreement.total += total
    return agreement


def _images(exported: OnnxPredictor, paths: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    pixels = 0
    for path in paths:
        image = exported.read(path)
        yield path, image
        pixels += image.shape[0] * image.shape[1]
        if pixels >= ENOUGH_PIXELS:
            break
    top, left = (CROP if side >= 2 * CROP else 0 for side in image.shape[:2])
    yield f'a part of {path}', np.ascontiguousarray(image[top:, left:])


def _inputs(trained: Trained, exported: OnnxPredictor, image: np.ndarray, stock: Tensor, name: str) -> Tensor:
    """What the exported network gets, in the place of the stock input. The two may differ by one grey level."""
    prepare = Preparation(trained)
    if isinstance(exported, RawPredictor):
        tiles = exported.cut(image)
        width, height = tiles.scaled
        margin = exported.feeding.margin
        shown = torch.from_numpy(tiles.canvas[margin : margin + height, margin : margin + width])
        ours = stock.clone()
        ours[:, :, :height, :width] = prepare.normalise(shown.permute(2, 0, 1)[None])
    else:
        ours = prepare(torch.from_numpy(image))[0]
    if ours.shape != stock.shape or ((ours - stock) * prepare.normalise.std).abs().max() > GREY_ERROR:
        raise ExpandError(f"the graph does not prepare {name} as the config's test pipeline does")
    return ours


def _same_pixels(
    trained: Trained, exported: OnnxPredictor, image: np.ndarray, found: np.ndarray, inputs: Tensor, samples: list
) -> np.ndarray:
    """The usual file may enlarge its labels, so an edge may be off by half a pixel of the model's input."""
    if isinstance(exported, RawPredictor):
        return found == _expected_of_tiles(trained, exported.cut(image))
    (sample,) = samples
    height, width = image.shape[:2]
    enlargement = max(height / sample.img_shape[0], width / sample.img_shape[1])
    affordable = math.sqrt(MOST_LOGITS / (height * width * len(trained.facts.classes)))
    factor = min(max(affordable, 1 / enlargement), 1)
    sample.set_metainfo({'ori_shape': (round(height * factor), round(width * factor))})
    (predicted,) = trained.model(inputs, samples, mode='predict')
    labels = predicted.pred_sem_seg.data[0].short().numpy()
    expected = cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return agrees_within(expected, found, radius=math.ceil(enlargement / 2) if enlargement > 1 else 0)


def agrees_within(expected: np.ndarray, found: np.ndarray, radius: int) -> np.ndarray:
    """Where a found label is also expected, at most so many pixels away."""
    window = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    agrees = found == expected
    for label in np.unique(found[~agrees]):
        is_near = cv2.dilate((expected == label).astype(np.uint8), window).astype(bool)
        agrees |= is_near & (found == label)
    return agrees


def _expected_of_tiles(trained: Trained, tiles: feeding.Tiles) -> np.ndarray:
    """By the stock sliding window, over the canvas that a raw graph's fixed input needs."""
    from mmseg.structures import SegDataSample

    model = trained.model
    inputs = Preparation(trained).normalise(torch.from_numpy(tiles.canvas).permute(2, 0, 1)[None])
    padding = 0, inputs.shape[3] - tiles.scaled[0], 0, inputs.shape[2] - tiles.scaled[1]
    sample = SegDataSample(metainfo={'ori_shape': tiles.own[::-1], 'img_padding_size': padding})
    own_cfg = model.test_cfg
    model.test_cfg = ConfigDict(
        mode='slide', crop_size=tiles.feeding.input_size[::-1], stride=tiles.feeding.stride[::-1]
    )
    try:
        return model(inputs, [sample], mode='predict')[0].pred_sem_seg.data[0].long().numpy()
    finally:
        model.test_cfg = own_cfg


def _candidates(model: BaseModel, inputs: Tensor, samples: list) -> Detections:
    """All of the stock model's boxes before NMS."""
    head = model.bbox_head
    own_cfg = head.test_cfg
    head.test_cfg = ConfigDict({**own_cfg, 'nms': None, 'nms_pre': sys.maxsize, 'max_per_img': sys.maxsize})
    try:
        return cast(Detections, prediction_in(model(inputs, samples, mode='predict')[0]))
    finally:
        head.test_cfg = own_cfg


def same_boxes(
    expected: Detections, found: Detections, candidates: Callable[[], Detections], longer_side: int
) -> tuple[int, int]:
    """How many boxes agree, and of how many.

    A model that has barely trained gives many boxes one score, and NMS may keep any of those. So a box may stand in
    for one of the same score, if the stock model has it among its ``candidates``.
    """

    def twins(index: int, others: Detections) -> np.ndarray:
        is_alike = (others.labels == found.labels[index]) & (np.abs(others.scores - found.scores[index]) <= SCORE_ERROR)
        alike = np.flatnonzero(is_alike)
        return alike[np.abs(others.boxes[alike] - found.boxes[index]).max(1) <= BOX_ERROR * longer_side]

    is_unmatched = np.ones(len(expected), bool)
    strays = []
    for index in range(len(found)):
        free = [twin for twin in twins(index, expected) if is_unmatched[twin]]
        if free:
            is_unmatched[free[0]] = False
        else:
            strays.append(index)
    candidates = functools.cache(candidates)
    for index in strays:
        tied = np.flatnonzero(is_unmatched & (np.abs(expected.scores - found.scores[index]) <= TIE))
        if len(tied) and len(twins(index, candidates())):
            is_unmatched[tied[0]] = False
    return int((~is_unmatched).sum()), max(len(expected), len(found))
