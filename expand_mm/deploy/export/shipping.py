"""All steps of an export: the graph, its check, its threshold and INT8."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx

from ...images.pixels import read_rgb
from ...support.errors import ExpandError
from ..predictors.onnx_predictor import OnnxPredictor, predictor_for
from ..predictors.trained import Trained
from ..scoring.labelled import Labelled
from ..scoring.running import score, score_boxes
from . import graph, int8, parity
from .images import Images

Exporter = Callable[[Trained], onnx.ModelProto]


@dataclass(frozen=True)
class Variant:
    name: str
    model: onnx.ModelProto
    score: float | None = None

    @functools.cached_property
    def content(self) -> bytes:
        return self.model.SerializeToString()

    @functools.cached_property
    def predictor(self) -> OnnxPredictor:
        return predictor_for(self.content)


@dataclass(frozen=True)
class Export:
    variants: list[Variant]  # The last one is to ship.
    parity: str
    score_name: str = ''
    quantised: int8.Quantised | None = None


def export(trained: Trained, images: Images, raw_batch: int | None, max_loss: float | None) -> Export:
    """The raw graph if it has a batch size, and INT8 if that has a loss."""
    exporter: Exporter = graph.whole_graph
    if raw_batch:
        height, width, _ = read_rgb(images.for_parity[0], deep=True).shape
        exporter = functools.partial(graph.raw_graph, image_size=(width, height), batch_size=raw_batch)
    model, parity = export_checked(trained, exporter, images.for_parity)
    if trained.facts.score_thr is None:
        _choose_threshold(model, images)
    exact = Variant('FP32', model)
    if max_loss is None:
        return Export([exact], parity)

    labelled = images.labelled or Labelled.by_model(exact.predictor, images.held_out)
    before = score(exact.predictor, labelled)
    after: list[float] = []

    def loss_of(predictor: OnnxPredictor) -> float:
        after.append(score(predictor, labelled).headline)
        return before.headline - after[-1]

    quantised = int8.quantise(model, images.calibration, loss_of, max_loss)
    _choose_threshold(quantised.model, images)
    variants = [dataclasses.replace(exact, score=before.headline), Variant('INT8', quantised.model, after[-1])]
    split = 'val' if images.is_val else 'test'
    name = f'{split} {before.name}' if images.labelled else f'{before.name} against FP32'
    return Export(variants, parity, name, quantised)


def _choose_threshold(model: onnx.ModelProto, images: Images) -> None:
    """Store the one with the best F1 on val, if there is a val split and the model finds anything there."""
    predictor = predictor_for(model.SerializeToString())
    if predictor.facts.has_masks or images.labelled is None or not images.is_val:
        return
    images.labelled.require_classes_of(predictor)
    score_thr = score_boxes(predictor, images.labelled).best_score_thr
    if score_thr is not None:
        graph.set_score_thr(model, score_thr)


def export_checked(trained: Trained, export: Exporter, paths: Sequence[str]) -> tuple[onnx.ModelProto, str]:
    """The graph, and a sentence on its check."""
    graph, agreement = _export_and_compare(trained, export, paths)
    if agreement.total:
        return graph, str(agreement)
    # Finding nothing on both sides proves nothing, so the same network is checked on its faintest boxes.
    _, agreement = _export_and_compare(_without_thresholds(trained), export, paths)
    if not agreement.total:
        raise ExpandError('the model gives no box that could check the ONNX file. Train it, or pass other --images')
    return graph, f'the model finds no box; without its score thresholds, {agreement}'


def _export_and_compare(
    trained: Trained, export: Exporter, paths: Sequence[str]
) -> tuple[onnx.ModelProto, parity.Agreement]:
    graph = export(trained)
    agreement = parity.compare(trained, predictor_for(graph.SerializeToString()), paths)
    agreement.require()
    return graph, agreement


def _without_thresholds(trained: Trained) -> Trained:
    model = copy.deepcopy(trained.model)
    settings = model.bbox_head.test_cfg
    settings.update(score_thr=0, conf_thr=0, max_per_img=settings.get('max_per_img') or 100)
    return dataclasses.replace(trained, model=model)
