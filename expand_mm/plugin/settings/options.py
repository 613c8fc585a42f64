"""Validating an ``expand`` setting, as Python calls and config files give it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from typing import Any

from ...algebra.options import Options, build_activation
from ...support.errors import ExpandError, suggest

TYPES = ('CK', 'CL', 'FC', 'CK+FC', 'CL+FC')
INITS = ('preserve', 'paper')
ACTIVATIONS = ('ReLU', 'ReLU6', 'LeakyReLU', 'ELU', 'GELU', 'SiLU', 'Mish', 'Hardswish', 'Tanh', 'Sigmoid')


def parse_options(setting: Any, key: str = 'expand') -> Options:
    """Validate a user's setting. ``key`` is its place in the config, for messages."""
    if not isinstance(setting, Mapping):
        raise ExpandError(f"{key} must be a dict, such as dict(type='CK', r=4), or None; got {setting!r}")
    # MMEngine adds `_scope_` to typed dicts, and leaves `_delete_` where there was nothing to delete.
    given = {name: value for name, value in setting.items() if name not in ('_scope_', '_delete_')}
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            raise ExpandError(f'{key}.{name} is not an option. {suggest(str(name), names)}')
    values = {**vars(Options()), **given}
    if values['init'] == 'paper' or values['act_cfg'] is not None:  # Their factors are r² times a 1x1 weight.
        values['min_kernel'] = given.get('min_kernel', 2)

    def require(name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ExpandError(f'{key}.{name} must be {expected}; got {given[name]!r}')

    values['type'] = str(values['type']).upper().replace(' ', '')
    require('type', values['type'] in TYPES, 'one of ' + ', '.join(TYPES))
    require('init', values['init'] in INITS, "'preserve' or 'paper'")
    require('merge_at_start', isinstance(values['merge_at_start'], bool), 'True or False')
    if isinstance(values['max_params'], str) and re.fullmatch(r'\d+(\.\d+)?e\d+', values['max_params']):
        values['max_params'] = float(values['max_params'])  # YAML reads 2e9 as text
    for name in ('r', 'max_params'):
        require(name, is_positive(values[name]), 'a positive number')
        values[name] = float(values[name])
    require('r', values['r'] < 1e100, 'a positive number of a size that a model can have')
    require('min_kernel', is_positive(values['min_kernel']) and values['min_kernel'] % 1 == 0, 'a whole number from 1')
    if values['decay_epochs'] not in ('auto', None):
        require('decay_epochs', is_positive(values['decay_epochs']), "a positive number, 'auto' or None")
        is_fitted = values['init'] == 'preserve' and values['act_cfg'] is None and not values['merge_at_start']
        require('decay_epochs', is_fitted, "left out under init='paper', act_cfg and merge_at_start")
        values['decay_epochs'] = float(values['decay_epochs'])
    for name in ('include', 'exclude'):
        patterns = [values[name]] if isinstance(values[name], str) else values[name]
        patterns = [] if patterns is None else patterns
        is_list = isinstance(patterns, (list, tuple)) and all(isinstance(pattern, str) for pattern in patterns)
        require(name, is_list, "a pattern such as 'backbone.*', or a list of them")
        values[name] = tuple(patterns)
    require('include', given.get('include') is None or bool(values['include']), 'at least one pattern, or None')
    if values['act_cfg'] is not None:
        require('merge_at_start', not values['merge_at_start'], 'False with act_cfg, whose chains cannot be merged')
        values['act_cfg'] = _parse_activation(values['act_cfg'], f'{key}.act_cfg')
    return Options(**values)


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _parse_activation(act_cfg: Any, key: str) -> dict[str, Any]:
    if not isinstance(act_cfg, Mapping) or 'type' not in act_cfg:
        raise ExpandError(f"{key} must be a dict such as dict(type='ReLU'); got {act_cfg!r}")
    parsed = {name: value for name, value in act_cfg.items() if name not in ('_scope_', 'inplace')}
    name = getattr(parsed['type'], '__name__', parsed['type'])  # pure-Python configs give the class
    parsed['type'] = {'Swish': 'SiLU', 'HSwish': 'Hardswish'}.get(name, name)  # mmcv's names
    if parsed['type'] not in ACTIVATIONS:
        raise ExpandError(f'{key}.type must be one of {", ".join(ACTIVATIONS)}; got {name!r}')
    try:
        build_activation(parsed)
    except TypeError as error:
        raise ExpandError(f'{key}: {error}') from None
    return parsed
