"""Looking into a config's nested dicts, without building anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

# A part of a config. Its keys are those of the class that it names, so they have no type here.
Settings = Mapping[str, Any]
# The plugin's builders, whose result is the model under this key.
BUILDERS = {'ExpandWrapper': 'model', 'Distiller': 'student'}


def type_name(cfg: object) -> str:
    """The bare class name in a config dict, whether it is given as a name, a dotted path or the class."""
    kind = cfg.get('type', '') if isinstance(cfg, Mapping) else ''
    return str(getattr(kind, '__name__', kind)).rpartition('.')[2]


def values_under(node: object, key: str) -> Iterator[Any]:
    """Each value of ``key`` in a config, at any depth."""
    if isinstance(node, Mapping):
        if key in node:
            yield node[key]
        node = list(node.values())
    if isinstance(node, (list, tuple)):
        for child in node:
            yield from values_under(child, key)


def schedulers_of(config: Settings) -> list[dict[str, Any]]:
    """A config may give one scheduler, a list of them, or none."""
    schedulers = config.get('param_scheduler') or []
    return [schedulers] if isinstance(schedulers, dict) else schedulers


def without_builders(model: Settings) -> Settings:
    """The config of the model that is trained and shipped, from within any of `BUILDERS`."""
    while type_name(model) in BUILDERS:
        handed_on = {name: model[name] for name in ('data_preprocessor', '_scope_') if name in model}
        model = {**handed_on, **model[BUILDERS[type_name(model)]]}
    return model
