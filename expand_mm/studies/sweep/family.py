"""The verdict on one family of stock configs."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config
from mmengine.registry import init_default_scope

from ...algebra.model import expansions
from ...support.configs import values_under
from ...support.errors import ExpandError
from . import checks
from .stock_models import SIZE, candidates, random_batch, small_model_config

ATTEMPTS = 2
# Whether the model is narrowed, and its input size. The large size is tried if the other gave no step.
SHAPES = ((True, SIZE), (True, 416), (False, SIZE), (False, 416))


class Verdict(NamedTuple):
    """What the checks found.

    ``status`` is 'passed', 'refused' or 'FAILED'; 'partly checked' if the plain model builds but takes
    no step on the sweep's batch, so that no step is checked; or 'not built'.
    """

    family: str
    config: str
    status: str
    detail: str


def check_family(library: str, family: str, setting: Mapping[str, Any]) -> Verdict:
    """Try the family's smallest configs in each shape until one takes a step, or else take one that builds."""
    init_default_scope(library)
    attempts: list[_Attempt] = []
    for path in itertools.islice(candidates(library, family), ATTEMPTS):
        for narrow, size in SHAPES:
            if size > SIZE and not attempts[-1].fails_to_step:
                continue
            attempts = [attempt for attempt in attempts if attempt is _best(attempts)]
            attempts.append(_Attempt(library, path, narrow, size))
            if not attempts[-1].obstacle:
                return attempts[-1].verdict(f'{library}/{family}', setting)
    return _best(attempts).verdict(f'{library}/{family}', setting)


class _Attempt:
    """A plain model, built and stepped as far as it goes. ``obstacle`` says what stopped it."""

    def __init__(self, library: str, path: Path, narrow: bool, size: int) -> None:
        self.path = path
        self.narrow = narrow
        self.obstacle = ''
        self.plain: checks.Plain | None = None
        try:
            self._try(library, size)
        except Exception as error:  # Stock models fail in every way.
            self.obstacle = _one_line(error)

    def _try(self, library: str, size: int) -> None:
        cfg = Config.fromfile(self.path)
        batch = random_batch(library, size, masks=any(values_under(cfg.get('train_dataloader'), 'with_mask')))
        self.config = small_model_config(cfg, self.narrow, size)
        model = checks.build(self.config)
        start = copy.deepcopy(model.state_dict())
        checks.wake(model)
        self.plain = checks.Plain(start, copy.deepcopy(model.state_dict()), batch, None, set())
        loss = checks.back_propagate(model, batch)
        if reached := checks.layers_with_gradient(model):
            self.plain = dataclasses.replace(self.plain, loss=loss, reached=reached)
        else:
            self.obstacle = 'no finite gradient'

    @property
    def fails_to_step(self) -> bool:
        """Whether the model builds, so that a larger input may help."""
        return self.plain is not None and self.plain.loss is None

    def verdict(self, family: str, setting: Mapping[str, Any]) -> Verdict:
        if not self.narrow:  # At full width, FC would grow a two-stage head past a billion parameters.
            setting = {**setting, 'type': setting['type'].upper().removesuffix('+FC')}
        name = f'{self.path.name} ({"narrowed" if self.narrow else "full width"}, {setting["type"]})'
        if self.plain is None:
            return Verdict(family, self.path.name, 'not built', self.obstacle)
        try:
            return Verdict(family, name, *self._check(setting))
        except ExpandError as error:
            return Verdict(family, name, 'refused', _one_line(error))
        except Exception as error:
            return Verdict(family, name, 'FAILED', _one_line(error))

    def _check(self, setting: Mapping[str, Any]) -> tuple[str, str]:
        model = checks.build(self.config, setting)
        layers = expansions(model).keys()
        assert self.plain is not None
        checks.check(self.plain, model)
        if self.obstacle:
            return 'partly checked', f'the plain model takes no step: {self.obstacle}'
        return 'passed', f'{len(layers)} layers expanded; the loss reaches {len(self.plain.reached & layers)}'


def _best(attempts: list[_Attempt]) -> _Attempt:
    return next((attempt for attempt in attempts if attempt.plain is not None), attempts[0])


def _one_line(error: Exception) -> str:
    text = re.sub(r'(?<![\w.])/\S*/|, the current sys.path.*', '', ' '.join(str(error).split()))  # no local paths
    return f'{type(error).__name__}: {text}'[:160]
