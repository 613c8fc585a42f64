"""Evaluating an exported model with a Runner."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.fileio import get
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from mmengine.structures import BaseDataElement, InstanceData, PixelData

from ...images.pixels import rgb_of
from ...plugin.settings.keys import plain_config
from ...support.errors import ExpandError
from ..predictors.onnx_predictor import load_onnx
from ..predictors.predictor import Segmentation


@MODELS.register_module()
class OnnxModel(BaseModel):
    """Gives each image file to the predictor as it is, so that a score covers its resizing too."""

    def __init__(self, path: str, data_preprocessor: object = None) -> None:
        super().__init__()
        self.predictor = load_onnx(Path(path))

    def forward(self, *args: object, **kwargs: object) -> None:
        raise ExpandError('an ONNX model can only be tested')

    def test_step(self, data: dict[str, Any]) -> list[BaseDataElement]:
        for sample in data['data_samples']:
            is_deep = self.predictor.facts.window is not None
            found = self.predictor.predict(rgb_of(get(sample.img_path), sample.img_path, is_deep))
            if isinstance(found, Segmentation):
                sample.pred_sem_seg = PixelData(data=torch.from_numpy(found.mask)[None])
            else:
                boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
                sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return data['data_samples']

    val_step = test_step


def onnx_config(cfg: Config, path: str | Path) -> Config:
    """The config that evaluates the file where ``cfg`` would evaluate its model."""
    own = {'model': {'type': 'OnnxModel', 'path': str(path)}, 'custom_hooks': None, 'work_dir': cfg.work_dir}
    return Config({**plain_config(cfg), **own}, format_python_code=False)
