"""Whether a model's heads can hold the data's classes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..support.configs import type_name, values_under
from .findings import Findings


def check_heads(model: Mapping[str, Any], classes: int, findings: Findings) -> None:
    counts = [count for count in values_under(model, 'num_classes') if isinstance(count, int)]
    most = max(counts, default=classes)
    is_binary = most == 1 and ('decode_head' in model or 'rpn_head' in model)
    if most < classes and not is_binary:
        findings.fault('the config', f'the model has {most} classes, and the data {classes}', 'Raise num_classes')
    for key in ('decode_head', 'auxiliary_head'):
        for head in _listed(model.get(key)):
            if (head.get('out_channels') or head.get('num_classes')) == 1 and _takes_softmax(head):
                remedy = 'Set loss_decode.use_sigmoid=True, or set num_classes=2 with no out_channels'
                findings.fault(f'model.{key}', 'a softmax over one output channel cannot tell two classes', remedy)


def _takes_softmax(head: Mapping[str, Any]) -> bool:
    losses = _listed(head.get('loss_decode', {'type': 'CrossEntropyLoss'}))
    return any(type_name(loss) == 'CrossEntropyLoss' and not loss.get('use_sigmoid') for loss in losses)


def _listed(setting: Any) -> list[Mapping[str, Any]]:
    items = setting if isinstance(setting, (list, tuple)) else [setting]
    return [item for item in items if isinstance(item, Mapping)]
