"""The ``precision_recall`` config key, which swaps stock metrics for subclasses that report more.

Configs keep naming the stock metrics, so they still run where the plugin is not installed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from ...support.configs import type_name
from ...support.errors import ExpandError, suggest


def with_precision_recall(evaluator: Any, cfg: Config, chooses_threshold: bool = False) -> Any:
    """The evaluator's config with the stock metrics replaced, if ``cfg`` asks for that."""
    setting = cfg.get('precision_recall')
    if setting is None or setting is False:
        return evaluator
    if setting is not True and not isinstance(setting, Mapping):
        raise ExpandError(f'precision_recall must be True or dict(score_thr=0.5); got {setting!r}')
    options = {} if setting is True else dict(setting)
    for name in options.keys() - {'score_thr'}:
        raise ExpandError(f'precision_recall.{name} is not an option. {suggest(name, ["score_thr"])}')
    threshold = options.get('score_thr', 0)
    if isinstance(threshold, bool) or not isinstance(threshold, (int, float)) or not 0 <= threshold <= 1:
        raise ExpandError(f'precision_recall.score_thr must be a number from 0 to 1; got {threshold!r}')
    return _swap(evaluator, {**options, 'chooses_threshold': chooses_threshold})


def _swap(metric: Any, options: dict[str, Any]) -> Any:
    if isinstance(metric, (list, tuple)):
        return [_swap(each, options) for each in metric]
    if type_name(metric) in ('VOCMetric', 'CocoMetric'):
        from .detection import CocoPrecisionRecall, VOCPrecisionRecall

        return {**metric, **options, 'type': VOCPrecisionRecall if 'VOC' in type_name(metric) else CocoPrecisionRecall}
    if type_name(metric) == 'IoUMetric':
        from .segmentation import IoUPrecisionRecall

        return {**metric, 'type': IoUPrecisionRecall}
    if isinstance(metric, Mapping) and 'metrics' in metric:
        return {**metric, 'metrics': _swap(metric['metrics'], options)}
    return metric
