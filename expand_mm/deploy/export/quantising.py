"""Putting a graph's convs into INT8, as pairs of QuantizeLinear and DequantizeLinear.

There are two flavours. TensorRT takes only int8 with a zero point of zero. onnxruntime is quick only with uint8, in
which a ReLU costs nothing. Any set of convs can be chosen at little cost, which the search in ``int8.py`` needs.
"""

from __future__ import annotations

import collections
import copy
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..predictors.onnx_predictor import INPUT, open_session

# The nodes that stay in INT8 if their inputs are.
FOLLOWERS = ('Add', 'MaxPool', 'Resize')
MOST_ACTIVATION = 127
# x86 processors without VNNI add two products in 16 bits, which weights of 8 bits can overflow.
MOST_WEIGHT = 63
# A tensor's range is this percentile of the inputs' own, so that one odd image does not coarsen all.
RANGE_PERCENTILE = 90


class Graph:
    """A float graph, and what quantising it needs to know."""

    def __init__(self, model: onnx.ModelProto, signed: bool) -> None:
        """With ``signed``, every tensor becomes int8 with a zero point of zero."""
        self.model = model
        self.signed = signed
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.readers = collections.defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self.readers[name].append(node)
        self.body = self._between_convs()
        # A conv goes by its output's name. The last ones give offsets and logits, which no one scale serves.
        self.convs = {n.output[0]: n for n in self.body if n.op_type == 'Conv' and n.input[1] in self.weights}
        self.last_maps = [
            n.output[0] for n in model.graph.node if n.op_type == 'Conv' and n.output[0] not in self.convs
        ]
        self.rectified = {node.output[0] for node in self.body if node.op_type == 'Relu'}

    def _between_convs(self) -> list[onnx.NodeProto]:
        """The nodes whose values come from a conv and go into a later one, in order."""
        nodes = [node for node in self.model.graph.node if node.op_type != 'Shape']
        before_conv: set[str] = set()
        for node in reversed(nodes):
            if node.op_type == 'Conv' or not before_conv.isdisjoint(node.output):
                before_conv.update(node.input)
        after_conv: set[str] = set()
        for node in nodes:
            if node.op_type == 'Conv' or not after_conv.isdisjoint(node.input):
                after_conv.update(node.output)
        return [node for node in nodes if node.output[0] in before_conv and node.output[0] in after_conv]

    def after_relu(self, name: str) -> str:
        """The tensor itself, or its ReLU's output if nothing else reads it. Its negative part then needs no range."""
        readers = self.readers[name]
        return readers[0].output[0] if len(readers) == 1 and readers[0].op_type == 'Relu' else name

    def ranges(self, inputs: Iterable[np.ndarray]) -> dict[str, float]:
        """The largest magnitude of each tensor that may be quantised."""
        names = {conv.input[0] for conv in self.convs.values()}
        for node in self.body:
            if node.op_type in ('Conv', *FOLLOWERS):
                names.add(self.after_relu(node.output[0]))
        probe = copy.deepcopy(self.model)
        for name in names:
            probe.graph.node.append(helper.make_node('Abs', [name], [f'{name}/abs']))
            probe.graph.node.append(helper.make_node('ReduceMax', [f'{name}/abs'], [f'{name}/max'], keepdims=0))
        session = open_session(with_outputs(probe, [f'{name}/max' for name in names]).SerializeToString())
        maxima = [session.run(None, {INPUT: each}) for each in inputs]
        return dict(zip(names, np.percentile(maxima, RANGE_PERCENTILE, axis=0).tolist()))

    def quantised(self, chosen: Collection[str], ranges: Mapping[str, float]) -> onnx.ModelProto:
        writer = _Writer(self, ranges)
        for node in self.model.graph.node:
            if node.output[0] in chosen:
                writer.add_conv(node)
            else:
                writer.add_other(node)
        model = copy.deepcopy(self.model)
        read = {name for node in writer.nodes for name in node.input}
        del model.graph.node[:], model.graph.initializer[:], model.graph.value_info[:]
        model.graph.node.extend(writer.nodes)
        model.graph.initializer.extend(tensor for name, tensor in writer.constants.items() if name in read)
        return model


class _Grid(NamedTuple):
    """The values that a quantised tensor can take."""

    scale: float
    zero_point: np.ndarray


class _Writer:
    def __init__(self, graph: Graph, ranges: Mapping[str, float]) -> None:
        self.graph = graph
        self.ranges = ranges
        self.nodes: list[onnx.NodeProto] = []
        self.constants = dict(graph.weights)
        self.grids: dict[str, _Grid] = {}  # of the tensors that a DequantizeLinear gives

    def add_conv(self, original: onnx.NodeProto) -> None:
        conv = copy.deepcopy(original)
        target = conv.output[0]
        conv.input[0] = self._rounded(conv.input[0])
        input_scale = self.grids[conv.input[0]].scale
        weight = numpy_helper.to_array(self.graph.weights[conv.input[1]])
        scales = np.maximum(np.abs(weight).max((1, 2, 3)), 1e-12) / MOST_WEIGHT
        if conv.input[2:]:
            bias = numpy_helper.to_array(self.graph.weights[conv.input[2]])
            scales = np.maximum(scales, np.abs(bias) / input_scale / 2**30)  # A dead filter's bias must fit.
            conv.input[2] = self._store(f'{target}/bias', bias, scales * input_scale, np.int32)
        conv.input[1] = self._store(f'{target}/weight', weight, scales, np.int8)
        self._add_rounding(conv, self._grid(self.graph.after_relu(target)))

    def add_other(self, original: onnx.NodeProto) -> None:
        """A node between quantised tensors joins them, so that a runtime need not leave INT8 for it."""
        node = copy.deepcopy(original)
        sources = node.input if node.op_type == 'Add' else node.input[:1]
        if not sources or not all(name in self.grids for name in sources):
            self.nodes.append(node)
        elif node.op_type == 'Relu' and self._is_unsigned(self.grids[node.input[0]]):
            node.op_type = 'Identity'  # The grid has no negative values.
            self.nodes.append(node)
            self.grids[node.output[0]] = self.grids[node.input[0]]
        elif _follows(node) and self.graph.after_relu(node.output[0]) in self.ranges:
            grid = self._grid(self.graph.after_relu(node.output[0]))
            self._add_rounding(node, grid if node.op_type == 'Add' else self.grids[node.input[0]])
        else:
            self.nodes.append(node)

    def _grid(self, name: str) -> _Grid:
        largest = max(self.ranges[name], 1e-6)
        if self.graph.signed:
            return _Grid(largest / MOST_ACTIVATION, np.zeros((), np.int8))
        if name in self.graph.rectified:
            return _Grid(largest / (2 * MOST_ACTIVATION + 1), np.zeros((), np.uint8))
        return _Grid(largest / MOST_ACTIVATION, np.array(128, np.uint8))

    @staticmethod
    def _is_unsigned(grid: _Grid) -> bool:
        return grid.zero_point.dtype == np.uint8 and not grid.zero_point

    def _rounded(self, name: str) -> str:
        """The tensor itself if it has been through INT8, or else a copy that has."""
        if name in self.grids:
            return name
        if f'{name}/rounded' not in self.grids:
            self._round(name, f'{name}/rounded', self._grid(name))
        return f'{name}/rounded'

    def _add_rounding(self, node: onnx.NodeProto, grid: _Grid) -> None:
        target = node.output[0]
        node.output[0] = f'{target}/exact'
        self.nodes.append(node)
        self._round(node.output[0], target, grid)

    def _round(self, source: str, target: str, grid: _Grid) -> None:
        scale = self._constant(f'{target}/scale', np.array(grid.scale, np.float32))
        zero_point = self._constant(f'{target}/zero', grid.zero_point)
        self.nodes.append(helper.make_node('QuantizeLinear', [source, scale, zero_point], [f'{target}/whole']))
        self.nodes.append(helper.make_node('DequantizeLinear', [f'{target}/whole', scale, zero_point], [target]))
        self.grids[target] = grid

    def _store(self, name: str, values: np.ndarray, scales: np.ndarray, dtype: type[np.integer]) -> str:
        """A constant with a scale for each output channel."""
        whole = np.round(values / scales.reshape(-1, *[1] * (values.ndim - 1))).astype(dtype)
        parts = {'whole': whole, 'scale': scales.astype(np.float32), 'zero': np.zeros(len(scales), dtype)}
        inputs = [self._constant(f'{name}/{part}', array) for part, array in parts.items()]
        self.nodes.append(helper.make_node('DequantizeLinear', inputs, [name], axis=0))
        return name

    def _constant(self, name: str, array: np.ndarray) -> str:
        self.constants[name] = numpy_helper.from_array(array, name)
        return name


def _follows(node: onnx.NodeProto) -> bool:
    """onnxruntime interpolates more slowly in INT8 than in float."""
    interpolates = any(attribute.name == 'mode' and attribute.s != b'nearest' for attribute in node.attribute)
    return node.op_type in FOLLOWERS and not interpolates


def with_outputs(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """Make these float tensors the graph's only outputs, in place."""
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    return model
