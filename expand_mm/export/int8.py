"""Static quantisation of an exported model's convs."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization

from ..data.loading import read_rgb

QUANTISED = ['Conv', 'Relu', 'MaxPool']


class _Images(quantization.CalibrationDataReader):
    def __init__(self, paths: Sequence[str], deep: bool) -> None:
        self.feeds = ({'image': read_rgb(path, deep)} for path in paths)

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def quantise(source: Path, target: Path, paths: Sequence[str], deep: bool) -> None:
    """The last convs stay in float: their outputs mix box offsets and logits, which no one scale serves."""
    last = []
    before_conv: set[str] = set()
    for node in reversed(onnx.load(source).graph.node):
        feeds_conv = not before_conv.isdisjoint(node.output)
        if node.op_type == 'Conv' or feeds_conv:
            before_conv.update(node.input)
        if node.op_type in QUANTISED and not feeds_conv:
            last.append(node.name)
    logging.disable(logging.WARNING)  # It advises a step that fails on free input sizes.
    try:
        quantization.quantize_static(
            source,
            target,
            _Images(paths, deep),
            op_types_to_quantize=QUANTISED,
            nodes_to_exclude=last,
            per_channel=True,
            reduce_range=True,  # With 8-bit weights, x86 processors without VNNI overflow.
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
