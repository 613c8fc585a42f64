"""An exported model that is known to agree with PyTorch."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence

import onnx

from ...support.errors import ExpandError
from ..predictors.onnx_predictor import predictor_for
from ..predictors.trained import Trained
from . import parity

Exporter = Callable[[Trained], onnx.ModelProto]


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
