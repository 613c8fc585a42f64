"""Building an expanded model from its config, with or without a Runner."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from mmengine.registry import MODELS
from torch import nn

from ...algebra.plan import Plan, Setting
from ..settings.keys import split_model_config
from .expanding import apply_settings


def build_expanded(
    model: Any, outer: Mapping[str, Setting], build: Callable[[Any], nn.Module] = MODELS.build
) -> tuple[nn.Module, Plan | None]:
    """Build ``model`` and apply its own ``expand`` keys over the ``outer`` ones. The plan is None if there are none."""
    plain, settings = split_model_config(model)
    settings = {**outer, **settings}
    built = plain if isinstance(plain, nn.Module) else build(plain)
    if not any(setting.options for setting in settings.values()):
        return built, None
    return built, apply_settings(built, settings)


def hand_on(model: Any, data_preprocessor: Any) -> Any:
    """Pass on the top-level ``data_preprocessor`` that a Runner gives to the outermost model."""
    if data_preprocessor is not None and isinstance(model, dict):
        model = model.copy()
        model.setdefault('data_preprocessor', data_preprocessor)
    return model


@MODELS.register_module()
def ExpandWrapper(model: Any, expand: Any = None, data_preprocessor: Any = None) -> nn.Module:
    """Build ``model`` expanded, for code that calls ``MODELS.build`` with no Runner.

    The result is the model itself, with its own class, methods and key names.

    Args:
        model: A model's config, which may hold ``expand`` keys of its own, or a built model.
        expand: The setting for the whole model.
        data_preprocessor: Handed on to a model config that has none.
    """
    outer = split_model_config({'expand': expand, 'type': 'ExpandWrapper'}, 'ExpandWrapper')[1]
    return build_expanded(hand_on(model, data_preprocessor), outer)[0]
