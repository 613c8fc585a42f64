"""A trained model as an ONNX graph, in either form."""

from __future__ import annotations

import inspect
import io
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ...images.scaling import Size
from ..predictors.metadata import to_metadata
from ..predictors.onnx_predictor import INPUT
from ..predictors.trained import Trained
from .raw import RawDetector, RawSegmentor, example_input
from .tile_loop import TileLoop, close_loop
from .whole import WholeDetector, WholeSegmentor

OPSET = 17
# The side of the image that a trace runs on, for a model that takes images at their own size.
EXAMPLE_SIDE = 256


def whole_graph(trained: Trained) -> onnx.ModelProto:
    graph = WholeSegmentor(trained) if trained.facts.has_masks else WholeDetector(trained)
    scaling = graph.prepare.geometry.scaling
    width, height = scaling.size if scaling else (EXAMPLE_SIDE, EXAMPLE_SIDE)
    image = torch.zeros(height, width, 3, dtype=torch.float32 if trained.facts.window else torch.uint8)
    model = _trace(graph, image, list(graph.outputs), {INPUT: {0: 'height', 1: 'width'}, **graph.outputs})
    if graph.loop is not None:
        close_loop(model, _tile_network(graph.loop))
    onnx.helper.set_model_props(model, to_metadata(trained.facts, None))
    return model


def _tile_network(loop: TileLoop) -> onnx.ModelProto:
    outputs = [f'output{index}' for index in range(len(loop.shapes))]
    free_axes = None if loop.is_fixed else {name: {2: 'tile_height', 3: 'tile_width'} for name in (INPUT, *outputs)}
    return _trace(loop.network, loop.example, outputs, free_axes)


def raw_graph(trained: Trained, image_size: Size, batch_size: int = 1) -> onnx.ModelProto:
    """``image_size`` is that of a usual image."""
    graph = _raw_module(trained, image_size)
    model = _folded(_trace(graph, example_input(graph.feeding, batch_size), graph.outputs, None))
    onnx.helper.set_model_props(model, to_metadata(trained.facts, graph.feeding))
    return model


def flops(trained: Trained, image_size: Size) -> tuple[int, Size]:
    """Of the network on one input or tile, and the size of that."""
    graph = _raw_module(trained, image_size)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        graph(example_input(graph.feeding, 1))
    return counter.get_total_flops(), graph.feeding.input_size


def _raw_module(trained: Trained, image_size: Size) -> RawDetector | RawSegmentor:
    return RawSegmentor(trained, image_size) if trained.facts.has_masks else RawDetector(trained)


def set_score_thr(model: onnx.ModelProto, score_thr: float) -> None:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, {**metadata, 'score_thr': str(score_thr)})


def _trace(
    graph: nn.Module, example: Tensor, outputs: Sequence[str], free_axes: Mapping[str, Mapping[int, str]] | None
) -> onnx.ModelProto:
    options: dict[str, Any] = {'input_names': [INPUT], 'output_names': list(outputs), 'dynamic_axes': free_axes}
    if 'dynamo' in inspect.signature(torch.onnx.export).parameters:
        options['dynamo'] = False  # the tracing exporter, which newer versions of torch no longer take by default
    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')  # about values that become constants; the parity check judges the result
        torch.onnx.export(graph.eval(), (example,), file, opset_version=OPSET, **options)
    return _unshared(onnx.load_from_string(file.getvalue()))


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With every shape worked out, since small runtimes cannot. The basic level adds no operator of onnxruntime's."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, 'folded.onnx'))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=['CPUExecutionProvider'])
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]
    folded.opset_import.extend(model.opset_import)
    # The tracer names the sizes that it does not know, and they would stay free.
    for output in folded.graph.output:
        output.type.tensor_type.ClearField('shape')
    return onnx.shape_inference.infer_shapes(folded, data_prop=True)


def _unshared(model: onnx.ModelProto) -> onnx.ModelProto:
    """torch stores equal weights once, behind Identity nodes. Quantising needs each conv's own."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [node for node in model.graph.node if node.op_type == 'Identity' and node.input[0] in stored]:
        copy = model.graph.initializer.add()
        copy.CopyFrom(stored[node.input[0]])
        copy.name = node.output[0]
        model.graph.node.remove(node)
    return model
