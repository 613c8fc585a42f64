"""The verdict on one family of stock configs."""

from __future__ import annotations

import copy
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config
from mmengine.registry import init_default_scope

from ..algebra.model import expanded_layers
from ..errors import ExpandError
from . import checks
from .stock_models import candidates, random_batch, small_model_config

ATTEMPTS = 2
# Whether the model is narrowed, and the size of its input.
SHAPES = ((True, 128), (True, 256), (False, 128))


class Verdict(NamedTuple):
    """``status`` is passed, refused, FAILED, or 'not run' when the plain model itself cannot take a step here."""

    family: str
    config: str
    status: str
    detail: str


def check_family(library: str, family: str, setting: Mapping[str, Any]) -> Verdict:
    """Try the family's smallest configs in each shape until one runs."""
    verdicts = []
    for path in itertools.islice(candidates(library, family), ATTEMPTS):
        for narrow, size in SHAPES:
            # At full width, FC would grow a two-stage head past a billion parameters.
            own = setting if narrow else {**setting, 'type': setting['type'].upper().removesuffix('+FC')}
            name = f'{path.name} ({"narrowed" if narrow else "full width"}, {own["type"]})'
            verdicts.append(Verdict(f'{library}/{family}', name, *check_config(library, path, own, narrow, size)))
            if verdicts[-1].status != 'not run':
                return verdicts[-1]
    return verdicts[len(SHAPES) - 1]


def check_config(library: str, path: Path, setting: Mapping[str, Any], narrow: bool, size: int) -> tuple[str, str]:
    init_default_scope(library)
    try:
        cfg = Config.fromfile(path)
        batch = random_batch(library, size, masks="'with_mask': True" in str(cfg.get('train_dataloader')))
        config = small_model_config(cfg, narrow, size)
        plain = checks.build(config)
        start = copy.deepcopy(plain.state_dict())
        checks.wake(plain)
        awake = copy.deepcopy(plain.state_dict())
        reached = checks.layers_with_gradient(plain, batch)
    except Exception as error:
        return 'not run', f'the plain model does not build or take a step: {_one_line(error)}'
    if not reached:
        return 'not run', 'the plain model gets no finite gradient'
    try:
        model = checks.build(config, setting)
        checks.check_start(start, model)
        model.load_state_dict(awake)
        layers = expanded_layers(model).keys()
        checks.check_gradients(model, batch, reached & layers)
        checks.check_merge(plain, model, batch)
    except ExpandError as error:
        return 'refused', _one_line(error)
    except Exception as error:
        return 'FAILED', _one_line(error)
    return 'passed', f'{len(layers)} layers expanded; the loss reaches {len(reached & layers)}, as in the plain model'


def _one_line(error: Exception) -> str:
    text = re.sub(r'(?<![\w.])/\S*/|, the current sys.path.*', '', ' '.join(str(error).split()))  # no local paths
    return f'{type(error).__name__}: {text}'[:160]
