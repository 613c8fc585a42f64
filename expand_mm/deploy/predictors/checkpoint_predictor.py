"""A checkpoint, run as the plain model of its config."""

from __future__ import annotations

import copy
from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

from ...data.loading import Step
from ...data.ownership import files_of
from ...support.configs import type_name
from ...support.errors import ExpandError
from .predictor import Detections, Prediction, Predictor, Segmentation
from .trained import Trained

# The steps of a test pipeline that read files, or need labels.
LEFT_OUT = ('LoadImageFromFile', 'GreyToColour', 'LoadAnnotations', 'MaskValues')


class CheckpointPredictor(Predictor):
    def __init__(self, trained: Trained, device: str = 'cpu') -> None:
        super().__init__(trained.facts)
        self.model = trained.model.to(usable_device(device))
        self.cfg = trained.cfg
        self.loader = trained.pipeline[0]
        with DefaultScope.overwrite_default_scope(self.cfg.get('default_scope')):
            self.pipeline = Compose(_from_arrays(trained.pipeline))

    def prepare(self, image: np.ndarray) -> dict[str, list[object]]:
        """The image after the stock pipeline, as a batch of one."""
        shape = image.shape[:2]
        is_grey = self.loader.get('color_type') == 'grayscale'
        pixels = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY if is_grey else cv2.COLOR_RGB2BGR)
        if self.loader.get('to_float32'):
            pixels = pixels.astype(np.float32)
        loaded = {'img': pixels, 'img_shape': shape, 'ori_shape': shape}
        packed = self.pipeline({**loaded, 'img_path': None, 'img_id': 0, 'scale_factor': (1.0, 1.0)})
        return {key: [value] for key, value in packed.items()}

    def data_files(self) -> set[Path]:
        return files_of(self.cfg)

    @torch.no_grad()
    def predict(self, image: np.ndarray) -> Prediction:
        (sample,) = self.model.test_step(self.prepare(image))
        return prediction_in(sample)


def prediction_in(sample: object) -> Prediction:
    """What a stock model has put into a data sample."""
    if (mask := getattr(sample, 'pred_sem_seg', None)) is not None:
        return Segmentation(mask.data[0].long().cpu().numpy())
    found = sample.pred_instances.cpu().numpy()  # type: ignore[attr-defined]
    order = np.argsort(-found.scores, kind='stable')
    return Detections(found.bboxes[order], found.scores[order], found.labels[order])


def usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ExpandError(f'the device {name!r} cannot be used: {str(error).splitlines()[0]:.120}') from None


def _from_arrays(pipeline: list[Step]) -> list[Step]:
    return [copy.deepcopy(step) for step in pipeline if type_name(step) not in LEFT_OUT]


def load_checkpoint(path: Path, device: str = 'cpu', config: str | None = None) -> CheckpointPredictor:
    return CheckpointPredictor(Trained.load(path, config), device)
