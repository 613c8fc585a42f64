"""Holding an exported model against the stock pipeline and the stock model, on real images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import ExpandError
from ..inference import raw
from ..inference.checkpoint_predictor import CheckpointPredictor, prediction_in
from ..inference.onnx_predictor import OnnxPredictor, RawPredictor
from ..inference.predictor import Detections, Segmentation
from ..inference.trained import Trained
from .heads import decoder_of
from .preparing import Preparation
from .whole import WholeSegmentor, enlarge_labels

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
            same = found.mask == _expected_mask(trained, exported, image, inputs, data['data_samples'])
            agreeing = int(same.sum())
            total = same.size
        else:
            expected = prediction_in(trained.model(inputs, data['data_samples'], mode='predict')[0])
            assert isinstance(expected, Detections)
            if isinstance(exported, RawPredictor):  # It has one threshold where a head may have two.
                floor = decoder_of(trained.model).score_thr
                found = found.above(floor)
                expected = expected.above(floor)
            agreeing, total = _same_boxes(expected, found, max(image.shape))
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


def _expected_mask(
    trained: Trained, exported: OnnxPredictor, image: np.ndarray, inputs: Tensor, samples: list
) -> np.ndarray:
    (sample,) = samples
    own = torch.tensor(image.shape[:2])
    if isinstance(exported, RawPredictor):
        return _expected_of_tiles(trained, exported.cut(image))
    fine = WholeSegmentor(trained).fine_shape(own, torch.tensor(sample.img_shape))
    sample.set_metainfo({'ori_shape': tuple(fine.tolist())})
    (predicted,) = trained.model(inputs, samples, mode='predict')
    return enlarge_labels(predicted.pred_sem_seg.data[0].long(), own).numpy()


def _expected_of_tiles(trained: Trained, tiles: raw.Tiles) -> np.ndarray:
    """By the stock sliding window, over the canvas that a raw graph's fixed input needs."""
    from mmengine.config import ConfigDict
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


def _same_boxes(expected: Detections, found: Detections, longer_side: int) -> tuple[int, int]:
    """How many boxes agree, and of how many."""
    same = np.abs(expected.boxes[:, None] - found.boxes).max(2) <= BOX_ERROR * longer_side
    same &= expected.labels[:, None] == found.labels
    same &= np.abs(expected.scores[:, None] - found.scores) <= SCORE_ERROR
    has_twin = same.any(1)
    # A model that has barely trained gives many boxes one score, and NMS may keep any of those.
    is_tied = (np.abs(expected.scores[:, None] - expected.scores) <= TIE).sum(1) > 1
    return int(has_twin.sum()), max(same.shape) - int((is_tied & ~has_twin).sum())
