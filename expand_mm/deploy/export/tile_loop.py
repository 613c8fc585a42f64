"""A graph that runs its network on one tile after the other, so that its memory is that of one tile.

A trace cannot hold a loop. So the network is traced apart, and takes the place of a stand-in as the body of a Scan.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from ..predictors.onnx_predictor import INPUT

DOMAIN = 'expand_mm'
PREFIX = 'tile/'


class TileLoop(nn.Module):
    """The stand-in. ``network`` maps a batch of tiles to a sequence of tensors."""

    def __init__(self, network: nn.Module, tile: tuple[int, int], is_fixed: bool) -> None:
        """``tile`` is a height and a width. Unless it ``is_fixed``, tiles may be smaller, and outputs are as large."""
        super().__init__()
        self.network = network
        self.example = torch.zeros(1, 3, *tile)
        self.is_fixed = is_fixed
        with torch.no_grad():
            self.shapes = [list(output.shape[1:]) for output in network(self.example)]

    def forward(self, tiles: Tensor) -> Sequence[Tensor]:
        return _StandIn.apply(tiles, self)


class _StandIn(torch.autograd.Function):
    @staticmethod
    def forward(context: object, tiles: Tensor, loop: TileLoop) -> tuple[Tensor, ...]:
        sides = [shape[1:] if loop.is_fixed else tiles.shape[2:] for shape in loop.shapes]
        return tuple(torch.zeros(len(tiles), shape[0], *own) for shape, own in zip(loop.shapes, sides))

    @staticmethod
    def symbolic(graph: Any, tiles: torch.Value, loop: TileLoop) -> tuple[torch.Value, ...]:
        results = graph.op(f'{DOMAIN}::Tiles', tiles, outputs=len(loop.shapes))
        results = results if isinstance(results, tuple) else (results,)
        for result, shape in zip(results, loop.shapes):
            sides = shape[1:] if loop.is_fixed else [None, None]
            result.setType(tiles.type().with_sizes([None, shape[0], *sides]))
        return results


def close_loop(model: onnx.ModelProto, network: onnx.ModelProto) -> None:
    """Put a Scan over ``network`` in the place of the stand-in."""
    nodes = model.graph.node
    place = next(index for index, node in enumerate(nodes) if node.domain == DOMAIN)
    stand_in = nodes.pop(place)
    axis = f'{PREFIX}axis'
    model.graph.initializer.append(helper.make_tensor(axis, onnx.TensorProto.INT64, [1], [1]))
    stacked = [f'{name}/stacked' for name in stand_in.output]
    loop = [
        helper.make_node('Unsqueeze', [stand_in.input[0], axis], [f'{PREFIX}batches']),
        helper.make_node('Scan', [f'{PREFIX}batches'], stacked, body=_as_body(network), num_scan_inputs=1),
        *(helper.make_node('Squeeze', [name, axis], [output]) for name, output in zip(stacked, stand_in.output)),
    ]
    for node in reversed(loop):
        nodes.insert(place, node)
    model.opset_import.remove(next(each for each in model.opset_import if each.domain == DOMAIN))


def network_in(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """The body of the model's loop as a model of its own, if it has a loop."""
    scan = _scan_in(model)
    if scan is None:
        return None
    body = copy.deepcopy(helper.get_node_attr_value(scan, 'body'))
    for node in body.node:
        node.input[:] = [INPUT if name == body.input[0].name else name for name in node.input]
    body.input[0].name = INPUT
    return helper.make_model(body, opset_imports=model.opset_import, ir_version=model.ir_version)


def with_network(model: onnx.ModelProto, network: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model, with another body in its loop."""
    model = copy.deepcopy(model)
    scan = _scan_in(model)
    assert scan is not None
    next(attribute for attribute in scan.attribute if attribute.name == 'body').g.CopyFrom(_as_body(network))
    return model


def up_to_loop(model: onnx.ModelProto) -> onnx.ModelProto:
    """The part that turns an image into its tiles, each as a batch of one."""
    head = copy.deepcopy(model)
    place = [node.op_type for node in head.graph.node].index('Scan')
    tiles = helper.make_tensor_value_info(head.graph.node[place].input[0], onnx.TensorProto.FLOAT, None)
    del head.graph.node[place:], head.graph.output[:]
    head.graph.output.append(tiles)
    return head


def _scan_in(model: onnx.ModelProto) -> onnx.NodeProto | None:
    return next((node for node in model.graph.node if node.op_type == 'Scan'), None)


def _as_body(network: onnx.ModelProto) -> onnx.GraphProto:
    """A body shares its names with the graph around it."""
    return onnx.compose.add_prefix_graph(network.graph, PREFIX)
