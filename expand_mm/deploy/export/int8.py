"""An INT8 model that loses no more than the user allows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime

from ...support.errors import ExpandError
from ..predictors.onnx_predictor import INPUT, OnnxPredictor, RawPredictor, open_session, predictor_for
from . import tile_loop
from .quantising import Graph, with_outputs

# How many of the graph's runs calibrate it at most, and how many rank its convs.
CALIBRATION_RUNS = 400
RANKING_RUNS = 4
# With more than this share of the convs in float, the file would be INT8 only in name.
MOST_IN_FLOAT = 0.75

# What the network gets for an image, in each of its runs.
Runs = Callable[[np.ndarray], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Quantised:
    model: onnx.ModelProto
    in_int8: int  # convs
    convs: int


def quantise(
    model: onnx.ModelProto, paths: Sequence[str], loss_of: Callable[[OnnxPredictor], float], max_loss: float
) -> Quantised:
    """Keep ever more of the most sensitive convs in float, until ``loss_of`` the result is at most ``max_loss``."""
    exact = predictor_for(model.SerializeToString())
    in_loop = tile_loop.network_in(model)
    graph = Graph(in_loop or model, signed=isinstance(exact, RawPredictor))  # The raw graph is the one for devices.
    runs_for: Runs = exact.inputs_for
    if in_loop:
        cutting = open_session(tile_loop.up_to_loop(model).SerializeToString())
        runs_for = functools.partial(_tiles, cutting)

    def inputs(count: int) -> Iterator[np.ndarray]:
        return itertools.islice(_inputs(map(exact.read, paths), runs_for, CALIBRATION_RUNS // len(paths)), count)

    ranges = graph.ranges(inputs(CALIBRATION_RUNS))
    convs = list(graph.convs)
    least_loss = np.inf
    for in_float in _counts(int(MOST_IN_FLOAT * len(convs))):
        if in_float == 1:  # Most models never get here, and ranking takes a while.
            convs = _most_sensitive_first(graph, ranges, list(inputs(RANKING_RUNS)))
        quantised = graph.quantised(convs[in_float:], ranges)
        if in_loop:
            quantised = tile_loop.with_network(model, quantised)
        loss = loss_of(predictor_for(quantised.SerializeToString()))
        if loss <= max_loss:
            return Quantised(quantised, len(convs) - in_float, len(convs) + len(graph.last_maps))
        least_loss = min(least_loss, loss)
    raise ExpandError(
        f'INT8 loses {least_loss:.2f} points at best, with up to {in_float} of {len(convs)} convs in float, so nothing '
        f'is written. Raise --max-loss from {max_loss:g}, or leave --int8 out'
    )


def _counts(most: int) -> list[int]:
    """0, 1, 2, 4 and so on."""
    return sorted({0, *(min(2**power, most) for power in range(most.bit_length() + 1))})


def _tiles(cutting: onnxruntime.InferenceSession, image: np.ndarray) -> Sequence[np.ndarray]:
    return cutting.run(None, {INPUT: image})[0]


def _inputs(images: Iterable[np.ndarray], runs_for: Runs, each: int) -> Iterator[np.ndarray]:
    """Of an image that takes many runs, only so many, so that all images have their share."""
    generator = np.random.default_rng(0)
    for runs in map(runs_for, images):
        for index in generator.permutation(len(runs))[:each]:
            yield runs[index]


def _most_sensitive_first(graph: Graph, ranges: Mapping[str, float], inputs: Sequence[np.ndarray]) -> list[str]:
    """By how much the network's last maps change when that conv alone is quantised."""

    def last_maps(chosen: list[str]) -> list[np.ndarray]:
        session = open_session(with_outputs(graph.quantised(chosen, ranges), graph.last_maps).SerializeToString())
        return [level for each in inputs for level in session.run(None, {INPUT: each})]

    exact = last_maps([])

    def change(conv: str) -> float:
        pairs = zip(exact, last_maps([conv]))
        return sum(float(np.square(new - old).mean() / (old.var() + 1e-12)) for old, new in pairs)

    return sorted(graph.convs, key=change, reverse=True)
