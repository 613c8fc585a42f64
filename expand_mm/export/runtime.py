"""Running an exported model through onnxruntime, by itself or under a Runner."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from mmengine.config import Config
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from mmengine.runner import Runner
from mmengine.structures import InstanceData, PixelData

from ..data.loading import read_rgb
from ..errors import ExpandError
from ..settings.keys import plain_config


class Session:
    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        self.session = onnxruntime.InferenceSession(model, options, providers=['CPUExecutionProvider'])
        self.names = [output.name for output in self.session.get_outputs()]
        self.is_deep = self.session.get_inputs()[0].type != 'tensor(uint8)'

    def read(self, path: str | Path) -> np.ndarray:
        """An image file as this model takes it."""
        return read_rgb(path, self.is_deep)

    def __call__(self, image: np.ndarray) -> dict[str, torch.Tensor]:
        try:
            return dict(zip(self.names, map(torch.from_numpy, self.session.run(None, {'image': image}))))
        except Exception as error:  # onnxruntime's errors have no common class.
            size = f'{image.shape[1]}x{image.shape[0]}'
            raise ExpandError(
                f'the ONNX model fails on a {size} image. Resize to one size in the test pipeline. ({error!s:.200})'
            ) from None


@MODELS.register_module()
class OnnxModel(BaseModel):
    """Gives each image file to the graph as it is, so that a score covers the graph's own resizing too."""

    def __init__(self, path: str, data_preprocessor: Any = None) -> None:
        super().__init__()
        content = Path(path).read_bytes()
        try:
            self.session = Session(content)
            self.classes = json.loads(self.session.session.get_modelmeta().custom_metadata_map['classes'])
        except Exception as error:
            raise ExpandError(f'{path} is damaged, or not from expand-mm export ({error!s:.200})') from None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise ExpandError('an ONNX model can only be tested')

    def test_step(self, data: dict[str, Any]) -> list[Any]:
        for sample in data['data_samples']:
            found = self.session(self.session.read(sample.img_path))
            if 'mask' in found:
                sample.pred_sem_seg = PixelData(data=found['mask'][None])
            else:
                sample.pred_instances = InstanceData(bboxes=found.pop('boxes'), **found)
        return data['data_samples']

    val_step = test_step


def onnx_config(cfg: Config, path: str | Path) -> Config:
    """The config that evaluates the file where ``cfg`` would evaluate its model."""
    own = {'model': {'type': 'OnnxModel', 'path': str(path)}, 'custom_hooks': None, 'work_dir': cfg.work_dir}
    return Config({**plain_config(cfg), **own}, format_python_code=False)


def require_same_classes(runner: Runner) -> None:
    ours, theirs = runner.model.classes, list(map(str, runner.test_dataloader.dataset.metainfo['classes']))
    if ours != theirs:
        raise ExpandError(f"the ONNX model's classes, {ours}, are not the config's, {theirs}")
