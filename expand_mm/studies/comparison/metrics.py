"""What a metric's name says: whether it is the headline, its scale, and which way is better."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ...plugin.metrics.class_scores import without_prefix
from ...support.errors import ExpandError

HEADLINES = ('mAP', 'bbox_mAP', 'segm_mAP', 'mIoU', 'mDice', 'mFscore')
COMPANIONS = ('mRecall', 'mPrecision')
_LOWER = re.compile(r'loss|err|rmse|\bm[as]e\b|\brel\b|log10|silog|\b(nme|epe|fid|lamr|mmr|ece)\b|distance')
_HIGHER = re.compile(
    r'ap(\d+)?\b|\bar\b|iou|dice|acc|recall|precision|fscore|\b(f1|auc|[psr]q|d[123]|top\d|psnr|ssim)\b'
)


def numbers_in(metrics: Mapping[str, object]) -> dict[str, float]:
    """A metric may also report tables or text."""
    return {name: float(value) for name, value in metrics.items() if hasattr(value, '__float__')}


def in_points(scores: dict[str, float]) -> dict[str, float]:
    """Scale a detection metric's fractions as mmseg does its own, under whatever prefix they stand."""
    prefixes = {_prefix(key) for key in scores if without_prefix(key).endswith('mAP')}
    prefixes -= {_prefix(key) for key, value in scores.items() if value > 1}
    return {key: value * (100 if _prefix(key) in prefixes else 1) for key, value in scores.items()}


def choose_metrics(reported: Iterable[str], wanted: str | None) -> list[str]:
    """The metric to compare on, then recall and precision if they were reported beside it."""
    keys = list(dict.fromkeys(reported))
    if not keys:
        return [wanted or 'score']
    names = [wanted] if wanted else HEADLINES
    choices = [key for name in names for key in keys if name in (key, without_prefix(key))]
    if wanted and not choices:
        raise ExpandError(f'--metric {wanted} was not reported. The runs are kept; choose from: {", ".join(keys)}')
    headline = (choices or keys)[0]
    return list(dict.fromkeys([headline, *(key for name in COMPANIONS if (key := _prefix(headline) + name) in keys)]))


def direction(key: str) -> int:
    """1 if higher is better, -1 if lower is, and 0 if the name does not say. A class's name never counts."""
    words = without_prefix(key).partition('.')[0].lower().replace('_', ' ')
    return -1 if _LOWER.search(words) else 1 if _HIGHER.search(words) else 0


def _prefix(key: str) -> str:
    return key.removesuffix(without_prefix(key))
