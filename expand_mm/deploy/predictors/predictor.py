"""What every loaded model has in common, whatever its file."""

from __future__ import annotations

import abc
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...images.pixels import FEWEST_GREYS, Window, decode, in_colour, read_rgb
from ...support.errors import ExpandError

# For a model whose threshold was never chosen on val.
USUAL_SCORE_THR = 0.3


@dataclass(frozen=True)
class Detections:
    """The boxes in one image, the best first."""

    boxes: np.ndarray  # rows of left, top, right and bottom, in the image's own pixels
    scores: np.ndarray
    labels: np.ndarray  # places in the predictor's `classes`

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, score_thr: float) -> Detections:
        kept = self.scores >= score_thr
        return Detections(self.boxes[kept], self.scores[kept], self.labels[kept])

    def best(self, count: int) -> Detections:
        return Detections(self.boxes[:count], self.scores[:count], self.labels[:count])


@dataclass(frozen=True)
class Segmentation:
    mask: np.ndarray  # a label for each of the image's pixels


Prediction = Detections | Segmentation


@dataclass(frozen=True)
class ModelFacts:
    """What a model's file says about it."""

    classes: Sequence[str]
    has_masks: bool
    score_thr: float | None = None  # as chosen on val
    window: Window | None = None  # for a model of deep images


class Predictor(abc.ABC):
    """Call it with an image's path or an RGB array.

    Attributes:
        classes: The name of each label.
        score_thr: The least score of a box that a call returns. You can change it.
    """

    def __init__(self, facts: ModelFacts) -> None:
        self.facts = facts
        self.classes = list(facts.classes)
        self.score_thr = USUAL_SCORE_THR if facts.score_thr is None else facts.score_thr

    def __call__(self, image: str | os.PathLike[str] | np.ndarray) -> Prediction:
        if isinstance(image, (str, os.PathLike)):
            found = self.predict(self._read_checked(Path(image).expanduser()))
        else:
            found = self.predict(self._checked(image))
        return found.above(self.score_thr) if isinstance(found, Detections) else found

    @abc.abstractmethod
    def predict(self, image: np.ndarray) -> Prediction:
        """All that the model finds in an image from ``read``, whatever the threshold."""

    def read(self, path: str | Path) -> np.ndarray:
        """An image file as this model takes it."""
        return read_rgb(path, deep=self.facts.window is not None)

    def data_files(self) -> set[Path]:
        """The images and labels that the model was made from, as far as its file says."""
        return set()

    def _read_checked(self, path: Path) -> np.ndarray:
        """Refuse a file of another depth than the model's, which would look black or white to it."""
        saved = decode(path.read_bytes())
        if saved is None:
            raise ExpandError(f'{path} cannot be read as an image')
        if saved.dtype == np.uint8:
            return self._checked(saved if saved.ndim == 2 else saved[:, :, ::-1])
        fits_8_bits = saved.dtype == np.uint16 and np.ptp(saved) >= 256 * FEWEST_GREYS
        if self.facts.window is None and not fits_8_bits:
            raise ExpandError(f'{path} holds {saved.dtype} values, and the model is for 8-bit images')
        return self.read(path)

    def _checked(self, image: object) -> np.ndarray:
        array = in_colour(np.asarray(image))
        if array.ndim != 3 or array.shape[2] != 3 or not array.size:
            raise ExpandError(f'an image must be height x width x RGB, or grey; got the shape {array.shape}')
        if self.facts.window is None:
            if array.dtype != np.uint8:
                raise ExpandError(f'the model is for uint8 images; got {array.dtype}')
            return np.ascontiguousarray(array)
        if array.dtype == np.uint8:
            raise ExpandError('the image has 8 bits, and the model is for deeper ones')
        return np.ascontiguousarray(array, np.float32)
