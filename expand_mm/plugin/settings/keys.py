"""Finding the plugin's keys in a config, and the config that remains without them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config
from mmengine.registry import MODELS

from ...algebra.plan import Setting
from ...data.manifest import MANIFEST_KEY
from ...support.configs import BUILDERS, type_name, without_builders
from ...support.errors import ExpandError
from .options import parse_options
from .values import as_dict

PLUGIN = 'expand_mm'
# Top-level keys that act when the plugin is imported, and that stock MMEngine ignores.
DEVICE_KEY = 'fit_device'
OPTIONAL_KEYS = ('precision_recall', 'channels_last', 'cache_images', DEVICE_KEY)
OUR_TRANSFORMS = {'CorruptLabels', 'GreyToColour', 'MaskValues', 'ObjectCrop'}
OUR_HOOKS = ('ExpandHook', 'GradientConfusionHook')


def top_level_settings(cfg: Mapping[str, Any] | Config) -> dict[str, Setting]:
    setting = cfg.get('expand')
    return {} if setting is None else {'': Setting('expand', parse_options(setting))}


def split_model_config(model: Any, key: str = 'model') -> tuple[Any, dict[str, Setting]]:
    """A model's config without its ``expand`` keys, and those keys by the module that each stands on."""
    settings: dict[str, Setting] = {}

    def strip(node: Any, path: tuple[str, ...], key: str) -> Any:
        if type(node) in (list, tuple):
            return type(node)(strip(item, (*path, str(i)), f'{key}.{i}') for i, item in enumerate(node))
        if not isinstance(node, dict):
            return node
        node = copy.copy(node)
        if _has_our_key(node):
            value = node.pop('expand')
            name = f'{key}.expand'
            settings['.'.join(path)] = Setting(name, None if value is None else parse_options(value, name))
        inner = BUILDERS.get(type_name(node))
        for name, value in list(node.items()):
            if isinstance(value, (dict, list, tuple)):
                node[name] = strip(value, path if name == inner else (*path, str(name)), f'{key}.{name}')
        return node

    stripped = strip(model, (), key)
    return (stripped if settings else model), settings


def plain_config(cfg: Config) -> dict[str, Any]:
    """The config of the original architecture, which needs the plugin only if it names one of its classes."""
    plain = as_dict(cfg)
    plain.pop('expand', None)
    plain.pop('work_dir', None)  # Training this config must not overwrite the run that it came from.
    model, _ = split_model_config(plain['model'])
    model = without_builders(model)
    plain.update(model=model, load_from=None, resume=False)
    if plain.get('custom_hooks'):
        plain['custom_hooks'] = [hook for hook in plain['custom_hooks'] if type_name(hook) not in OUR_HOOKS]
    if plain.get('default_hooks'):
        plain['default_hooks'] = {
            key: hook for key, hook in plain['default_hooks'].items() if type_name(hook) not in OUR_HOOKS
        }

    custom = dict(plain.pop('custom_imports', None) or {})
    imports = [name for name in imports_of(custom) if name.split('.')[0] != PLUGIN]
    if any(_is_our_model(name) for name in _type_names(model)):
        imports.append(PLUGIN)
    elif any(plain.get(key) not in (None, False) for key in OPTIONAL_KEYS) or OUR_TRANSFORMS & {*_type_names(plain)}:
        imports.append(PLUGIN)
        custom['allow_failed_imports'] = True
    if imports:
        plain['custom_imports'] = {**custom, 'imports': imports}
    return plain


def names_plugin(cfg: Config) -> bool:
    """Whether the config has one of the plugin's keys, names one of its classes, or imports it."""
    if any(key in cfg for key in ('expand', MANIFEST_KEY, 'ignore_classes', *OPTIONAL_KEYS)):
        return True
    imports = imports_of(cfg.get('custom_imports') or {})
    if any(name.split('.')[0] == PLUGIN for name in imports) or split_model_config(cfg.get('model'))[1]:
        return True
    return any(name in OUR_TRANSFORMS or name in OUR_HOOKS for name in _type_names(cfg.to_dict()))


def import_plugin(cfg: Config) -> None:
    custom = cfg.get('custom_imports') or {}
    if PLUGIN not in imports_of(custom):
        cfg.custom_imports = {**custom, 'imports': [*imports_of(custom), PLUGIN]}


def refuse_ignored_keys(cfg: Config, runner: str) -> None:
    """For a runner that is about to train the plain model."""
    for setting in {**top_level_settings(cfg), **split_model_config(cfg.get('model'))[1]}.values():
        if setting.options is not None:
            raise ExpandError(f"{runner} would ignore {setting.key} and train the plain model. Use MMEngine's Runner")


def flag(cfg: Config, key: str) -> bool:
    value = cfg.get(key, False)
    if not isinstance(value, bool):
        raise ExpandError(f'{key} must be True or False; got {value!r}')
    return value


def imports_of(custom: Mapping[str, Any]) -> list[str]:
    imports = custom.get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def _has_our_key(node: dict[str, Any]) -> bool:
    """Whether ``expand`` is here, and is not an argument of the part's own class, as Mamba's is."""
    if 'expand' not in node or type_name(node) == 'ExpandWrapper':
        return 'expand' in node
    part = node.get('type')
    if isinstance(part, str):
        with MODELS.switch_scope_and_registry(node.get('_scope_')) as registry:
            part = registry.get(part)
    if part is None:  # The arguments of some inner class: only a dict or None can be meant for us.
        return node['expand'] is None or isinstance(node['expand'], Mapping)
    classes = inspect.getmro(part) if inspect.isclass(part) else [part]
    return not any('expand' in inspect.signature(getattr(cls, '__init__', cls)).parameters for cls in classes)


def _type_names(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        yield type_name(node)
        node = list(node.values())
    if isinstance(node, (list, tuple)):
        for child in node:
            yield from _type_names(child)


def _is_our_model(name: str) -> bool:
    return getattr(MODELS.module_dict.get(name), '__module__', '').startswith(PLUGIN + '.')
