"""An exported model, run through onnxruntime."""

from __future__ import annotations

import abc
import os
from pathlib import Path

import numpy as np
import onnxruntime

from ...support.errors import ExpandError
from . import feeding, metadata
from .predictor import Detections, Prediction, Predictor, Segmentation

PROVIDERS = {'cpu': 'CPUExecutionProvider', 'cuda': 'CUDAExecutionProvider'}
INPUT = 'image'


def usual_threads() -> int:
    """``OMP_NUM_THREADS``, which limits torch too. Zero leaves it to onnxruntime, which takes one for each core."""
    limit = os.environ.get('OMP_NUM_THREADS', '')
    return int(limit) if limit.isdecimal() else 0


def open_session(content: bytes, device: str = 'cpu', threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usual_threads()
    options.log_severity_level = 4  # Errors are raised.
    kind, _, index = device.partition(':')
    if PROVIDERS.get(kind) not in onnxruntime.get_available_providers():
        raise ExpandError(f'this onnxruntime cannot run on {device}. Use cpu, or for cuda install onnxruntime-gpu')
    provider_options = {'device_id': index} if index and kind == 'cuda' else {}
    return onnxruntime.InferenceSession(content, options, providers=[(PROVIDERS[kind], provider_options)])


class OnnxPredictor(Predictor):
    def __init__(self, session: onnxruntime.InferenceSession, is_deep: bool) -> None:
        self.session = session
        has_masks = session.get_outputs()[0].name in ('mask', 'logits')
        super().__init__(metadata.facts_in(session.get_modelmeta().custom_metadata_map, has_masks, is_deep))

    @abc.abstractmethod
    def inputs_for(self, image: np.ndarray) -> list[np.ndarray]:
        """What the graph gets for an image, in each of its runs."""

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        try:
            return self.session.run(None, {INPUT: inputs})
        except Exception as error:  # onnxruntime's errors have no common class.
            raise ExpandError(f'the ONNX model fails on an input of shape {inputs.shape} ({error!s:.200})') from None


class WholePredictor(OnnxPredictor):
    """For a graph that does everything itself."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        super().__init__(session, is_deep=session.get_inputs()[0].type != 'tensor(uint8)')

    def inputs_for(self, image: np.ndarray) -> list[np.ndarray]:
        return [image]

    def predict(self, image: np.ndarray) -> Prediction:
        outputs = self.run(image)
        return Segmentation(*outputs) if self.facts.has_masks else Detections(*outputs)


class RawPredictor(OnnxPredictor):
    """For a graph that holds the network alone."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        super().__init__(session, is_deep=False)
        self.feeding = metadata.feeding_in(session.get_modelmeta().custom_metadata_map)
        self.batch_size: int = session.get_inputs()[0].shape[0]

    def inputs_for(self, image: np.ndarray) -> list[np.ndarray]:
        return list(self.cut(image).batches(self.batch_size))

    def predict(self, image: np.ndarray) -> Prediction:
        tiles = self.cut(image)
        per_tile = (outputs for batch in tiles.batches(self.batch_size) for outputs in zip(*self.run(batch)))
        if self.facts.has_masks:
            return feeding.join_logits(tiles, per_tile)
        return feeding.join_boxes(tiles, per_tile)

    def cut(self, image: np.ndarray) -> feeding.Tiles:
        window = self.facts.window
        return feeding.cut(window.apply(image) if window else image, self.feeding)


def predictor_for(content: bytes, device: str = 'cpu', threads: int | None = None) -> OnnxPredictor:
    session = open_session(content, device, threads)
    is_raw = 'feeding' in session.get_modelmeta().custom_metadata_map
    return RawPredictor(session) if is_raw else WholePredictor(session)


def load_onnx(path: Path, device: str = 'cpu') -> OnnxPredictor:
    content = path.read_bytes()
    try:
        return predictor_for(content, device)
    except ExpandError:
        raise
    except Exception as error:  # onnxruntime's errors have no common class.
        raise ExpandError(f'{path} is damaged, or not from expand-mm export ({error!s:.200})') from None
