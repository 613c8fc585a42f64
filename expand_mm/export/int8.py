"""An INT8 model that loses no more than the user allows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from ..errors import ExpandError
from ..inference.onnx_predictor import INPUT, OnnxPredictor, RawPredictor, open_session, predictor_for
from .quantising import Graph, with_outputs

# How many of the graph's runs calibrate it at most, and how many rank its convs.
CALIBRATION_RUNS = 400
RANKING_RUNS = 4
# With more than this share of the convs in float, the file would be INT8 only in name.
MOST_IN_FLOAT = 0.75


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
    graph = Graph(model, signed=isinstance(exact, RawPredictor))  # The raw graph is the one for devices.
    ranges = graph.ranges(itertools.islice(_inputs(exact, paths), CALIBRATION_RUNS))
    convs = list(graph.convs)
    least_loss = np.inf
    for in_float in _counts(int(MOST_IN_FLOAT * len(convs))):
        if in_float == 1:  # Most models never get here, and ranking takes a while.
            convs = _most_sensitive_first(graph, ranges, list(itertools.islice(_inputs(exact, paths), RANKING_RUNS)))
        quantised = graph.quantised(convs[in_float:], ranges)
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


def _inputs(predictor: OnnxPredictor, paths: Sequence[str]) -> Iterator[np.ndarray]:
    """Of an image that takes many runs, only some, so that all images have their share."""
    generator = np.random.default_rng(0)
    for path in paths:
        runs = predictor.inputs_for(predictor.read(path))
        for index in generator.permutation(len(runs))[: max(1, CALIBRATION_RUNS // len(paths))]:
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
