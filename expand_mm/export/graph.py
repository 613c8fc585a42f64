"""One ONNX graph from an image to the final boxes or mask."""

from __future__ import annotations

import inspect
import io
import json
import warnings
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import ExpandError
from .heads import DECODERS
from .resizing import Preparation

OPSET = 17


class Detector(nn.Module):
    outputs = {'boxes': {0: 'detections'}, 'scores': {0: 'detections'}, 'labels': {0: 'detections'}}  # noqa: RUF012

    def __init__(self, model: Any, prepare: Preparation) -> None:
        super().__init__()
        self.model, self.prepare, head = model, prepare, type(getattr(model, 'bbox_head', model)).__name__
        if head not in DECODERS:
            raise ExpandError(f'export takes detectors with {", ".join(DECODERS)}, and segmentors; this is a {head}')
        if (canvas := prepare.canvas()) is None:
            raise ExpandError('export needs a detector with one input size: a Resize without keep_ratio, or a Pad')
        self.canvas, self.decode, self.cfg = canvas, DECODERS[head], model.bbox_head.test_cfg
        if self.cfg.nms.get('type', 'nms') != 'nms' or self.cfg.nms.get('class_agnostic'):
            raise ExpandError(f'export takes plain NMS within each class; got {dict(self.cfg.nms)}')

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, size, scaled = self.prepare(image)
        x = x.view([int(side) for side in x.shape])  # The sizes are fixed from here on.
        boxes, scores = self.decode(self.model.bbox_head, self.model(x, mode='tensor'), self.canvas)
        boxes = boxes * (size.float() / scaled).flip(0).repeat(2)
        if (least := self.cfg.get('min_bbox_size', -1)) >= 0:
            scores = scores * ((boxes[:, 2:] - boxes[:, :2]).min(1, keepdim=True).values > least)
        most = torch.tensor([self.cfg.get('max_per_img') or scores.numel()])
        kept = _Suppression.apply(boxes[None], scores.T[None], most, torch.tensor([self.cfg.nms.iou_threshold]))
        labels, places = kept[:, 1], kept[:, 2]
        scores = scores.flatten()[places * scores.shape[1] + labels]
        count: Any = torch.minimum(torch._shape_as_tensor(scores), most)[0]
        scores, order = scores.topk(count)
        return boxes[places[order]], scores, labels[order]


class Segmentor(nn.Module):
    outputs = {'mask': {0: 'height', 1: 'width'}}  # noqa: RUF012

    def __init__(self, model: Any, prepare: Preparation) -> None:
        super().__init__()
        self.model, self.prepare = model, prepare
        if type(model).__name__ != 'EncoderDecoder' or (model.test_cfg or {}).get('mode', 'whole') != 'whole':
            raise ExpandError("export takes an EncoderDecoder with test_cfg.mode='whole'")
        for parent in list(model.modules()):
            for name, layer in parent.named_children():
                # mmseg's own turns its factor into a size, which the trace would fix.
                if (
                    type(layer).__module__.startswith('mmseg.')
                    and type(layer).__name__ == 'Upsample'
                    and not layer.size
                ):
                    setattr(parent, name, nn.Upsample(None, layer.scale_factor, layer.mode, layer.align_corners))

    def forward(self, image: Tensor) -> Tensor:
        x, size, scaled = self.prepare(image)
        options = {'mode': 'bilinear', 'align_corners': self.model.align_corners}
        logits = F.interpolate(self.model(x, mode='tensor'), x.shape[2:], **options)[:, :, : scaled[0], : scaled[1]]
        logits = F.interpolate(logits, (size[0], size[1]), **options)[0]
        if self.model.out_channels == 1:
            return (logits[0].sigmoid() > self.model.decode_head.threshold).long()
        return logits.argmax(0)


class _Suppression(torch.autograd.Function):
    """ONNX's NMS, which gives rows of image, class and box. Tracing needs only the shape of its result."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.long)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op('NonMaxSuppression', *inputs, graph.op('Constant', value_t=torch.zeros(1)))


def graph_of(model: Any, pipeline: list[Any]) -> Detector | Segmentor:
    kind = Segmentor if hasattr(model, 'decode_head') else Detector
    return kind(model, Preparation(pipeline, model.data_preprocessor)).eval()


def to_onnx(graph: Detector | Segmentor, image: Tensor) -> onnx.ModelProto:
    # The tracing exporter, which newer versions of torch no longer take by default.
    tracing: Any = {'dynamo': False} if 'dynamo' in inspect.signature(torch.onnx.export).parameters else {}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')  # about values that become constants; the parity check judges the result
        axes = {'image': {0: 'height', 1: 'width'}, **graph.outputs}
        names = {'input_names': ['image'], 'output_names': list(graph.outputs), 'dynamic_axes': axes}
        torch.onnx.export(graph, (image,), file := io.BytesIO(), opset_version=OPSET, **names, **tracing)
    return _unshared(onnx.load_from_string(file.getvalue()))


def _unshared(model: onnx.ModelProto) -> onnx.ModelProto:
    """torch stores equal weights once, such as the two biases of a residual sum. In INT8, those would be misread."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == 'Identity' and node.input[0] in stored]:
        copy = model.graph.initializer.add()
        copy.CopyFrom(stored[node.input[0]])
        copy.name = node.output[0]
        model.graph.node.remove(node)
    return model


def describe(model: onnx.ModelProto, classes: Any, deep: bool) -> None:
    values = "float32 with the file's own values" if deep else 'uint8'
    facts = {'classes': json.dumps(list(map(str, classes))), 'image': f'height x width x RGB, {values}, of any size'}
    onnx.helper.set_model_props(model, facts)
