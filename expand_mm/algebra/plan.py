"""Choosing which layers of a model to expand, and how, without changing or allocating anything."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torch import nn

from ..support.errors import ExpandError, suggest
from ..support.tables import format_table
from .model import expansion_of, method_for
from .options import Options
from .schemes import Expansion


@dataclass(frozen=True)
class Setting:
    """An ``expand`` key: its name for messages, and its options, or None to leave its part alone."""

    key: str
    options: Options | None


@dataclass(frozen=True)
class Entry:
    """One layer's line in a plan. With no expansion, the note says why."""

    name: str
    layer: nn.Module
    setting: Setting | None
    expansion: Expansion | None = None
    note: str = ''
    falls_back: bool = False  # whether CK was asked for, and the layer gets CL

    @property
    def numel(self) -> int:
        return method_for(self.expansion).numel(self.expansion.chain) if self.expansion else 0

    @property
    def replaces_weight(self) -> bool:
        return self.expansion is not None and method_for(self.expansion).replaces_weights

    @property
    def merges_at_start(self) -> bool:
        return bool(self.setting and self.setting.options and self.setting.options.merge_at_start)

    @property
    def added_params(self) -> int:
        if self.expansion is None or self.merges_at_start:
            return 0
        return self.numel - self.expansion.chain.weight_numel


@dataclass(frozen=True)
class Plan:
    entries: list[Entry]
    params_before: int

    @property
    def params_after(self) -> int:
        return self.params_before + sum(entry.added_params for entry in self.entries)

    def table(self) -> str:
        """The layers expanded and skipped, with reasons, and the parameter counts."""
        rows = [('layer', 'scheme', 'parameters', 'note')]
        for entry in self.entries:
            scheme = 'skipped'
            params = ''
            if entry.expansion is not None:
                chain = entry.expansion.chain
                scheme = f'{chain.scheme} r={chain.r:g}'
                params = f'{chain.weight_numel:,} -> {entry.numel:,}'
            rows.append((entry.name or '(the model)', scheme, params, entry.note))
        return f'{format_table(rows)}\n{self.totals()}'

    def totals(self) -> str:
        expanded = sum(entry.expansion is not None for entry in self.entries)
        return (
            f'{expanded} layers expanded, {len(self.entries) - expanded} skipped. '
            f'Parameters: {self.params_after:,} in training, {self.params_before:,} after the merge.'
        )


def make_plan(model: nn.Module, settings: Mapping[str, Setting]) -> Plan:
    """Decide on every layer. ``settings`` maps module names to keys, and the nearest one wins."""
    aliases: dict[nn.Module, list[str]] = collections.defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        aliases[module].append(name)
    owners = collections.Counter(p for module in aliases for p in set(module.parameters(recurse=False)))
    unusable = {p: 'weight tied to another module' for p, count in owners.items() if count > 1}
    unusable.update(dict.fromkeys(_frozen(model), 'frozen'))
    layers = {module: names for module, names in aliases.items() if _is_layer(module)}
    _check_settings(settings, [name for names in aliases.values() for name in names], layers.values())

    leaves = [module for module in aliases if not any(module.children())]
    before_norm = {first for first, second in itertools.pairwise(leaves) if 'Norm' in type(second).__name__}
    entries = []
    for layer, names in layers.items():
        parts = [part for name in names for part in _lineage(name) if part in settings]
        if parts:
            part = max(parts, key=len)
            entries.append(_decide(layer, names, part, settings[part], unusable, layer in before_norm))
        else:
            entries.append(Entry(names[0], layer, None, note='no expand key'))
    plan = Plan(entries, sum(p.numel() for p in owners if not nn.parameter.is_lazy(p)))
    _check_plan(plan, settings.values())
    children = dict(model.named_children())
    if {'teacher', 'student'} <= children.keys() and any(entry.replaces_weight for entry in entries):
        raise ExpandError("a mean teacher averages the student's weights, which init='paper' and act_cfg replace")
    return plan


def _decide(
    layer: nn.Module,
    names: list[str],
    part: str,
    setting: Setting,
    unusable: Mapping[nn.Parameter, str],
    before_norm: bool,
) -> Entry:
    """The entry of a layer with these names, under the setting on the module ``part``."""
    name = names[0]
    options = setting.options
    if options is None:
        return Entry(name, layer, None, note=f'{setting.key} is None')
    if reason := _reason_to_skip(layer, _spellings(names, part), options, unusable):
        return Entry(name, layer, setting, note=reason)
    assert isinstance(layer, (nn.Conv2d, nn.Linear))
    choice = method_for(options).choose(layer, name, setting.key, options)
    expansion = Expansion(name, choice.chain, options.init, options.act_cfg, before_norm, options.decay_epochs)
    return Entry(name, layer, setting, expansion, choice.note, choice.falls_back)


def _is_layer(module: nn.Module) -> bool:
    """Convs and linear layers of any kind, so that those we leave alone are listed too."""
    known = isinstance(module, (nn.modules.conv._ConvNd, nn.Linear))
    return known or (hasattr(module, 'kernel_size') and 'weight' in module._parameters)


def _frozen(model: nn.Module) -> list[nn.Parameter]:
    """Parameters that will not train. Some backbones freeze their stages only in ``train()``."""
    modes = {module: module.training for module in model.modules()}
    flags = {parameter: parameter.requires_grad for parameter in model.parameters()}
    model.train()
    frozen = [parameter for parameter in flags if not parameter.requires_grad]
    for module, training in modes.items():
        module.training = training
    for parameter, flag in flags.items():
        parameter.requires_grad = flag
    return frozen


def _lineage(name: str) -> list[str]:
    """``'a.b'`` gives ``['', 'a', 'a.b']``."""
    parts = name.split('.') if name else []
    return ['.'.join(parts[:length]) for length in range(len(parts) + 1)]


def _spellings(names: Iterable[str], part: str) -> set[str]:
    """What a pattern on ``part`` may match to reach a layer: it or an ancestor, from the root or the part."""
    inside = {above for name in names if part in _lineage(name) for above in _lineage(name) if len(above) >= len(part)}
    return (inside | {name.removeprefix(part + '.') for name in inside}) - {''}


def _matches(patterns: Iterable[str], spellings: set[str]) -> bool:
    return any(fnmatchcase(spelling, pattern) for pattern in patterns for spelling in spellings)


def _check_settings(settings: Mapping[str, Setting], modules: list[str], layers: Iterable[list[str]]) -> None:
    names = [name for aliases in layers for name in aliases]
    for part, setting in settings.items():
        if part not in modules:
            raise ExpandError(
                f"{setting.key}: the model has no module '{part}'. Move the key up, and use include or exclude"
            )
        spellings = _spellings(names, part)
        for option in ('include', 'exclude'):
            for pattern in getattr(setting.options, option, ()):
                if not _matches([pattern], spellings):
                    hint = suggest(pattern, sorted(spellings, key=lambda name: (name.count('.'), name)))
                    raise ExpandError(f'{setting.key}.{option}: {pattern!r} matches no conv or linear layer. {hint}')


def _reason_to_skip(layer: nn.Module, spellings: set[str], options: Options, unusable: Mapping) -> str:
    if _matches(options.exclude, spellings):
        return 'excluded'
    if options.include and not _matches(options.include, spellings):
        return 'not included'
    if expansion_of(layer):
        return 'already expanded'
    kind = type(layer).__name__
    if getattr(layer, 'transposed', False):
        return 'transposed conv'
    if not isinstance(layer, (nn.Conv2d, nn.Linear)) or hasattr(layer, 'weight_diff'):  # the latter is SAConv
        return f'{kind} is not an ordinary 2D conv'
    weight = layer._parameters.get('weight')
    if weight is None:
        return 'weight is already derived (spectral norm or the like)'
    if nn.parameter.is_lazy(weight) or not weight.numel():
        return 'weight has no shape yet, or is empty'
    if isinstance(layer, nn.Linear):
        if not options.takes_linear:
            return "linear layer; needs '+FC' in type"
    elif options.conv_scheme is None:
        return "conv; type is 'FC'"
    elif max(layer.kernel_size) < options.min_kernel:
        return f'{layer.kernel_size[0]}x{layer.kernel_size[1]} kernel is below min_kernel={options.min_kernel}'
    if options.act_cfg is not None and kind not in ('Conv2d', 'Linear'):
        return f'{kind} works on its whole weight, which act_cfg rules out'
    return unusable.get(weight, '')


def _check_plan(plan: Plan, settings: Iterable[Setting]) -> None:
    anything = any(entry.expansion for entry in plan.entries)
    for setting in settings:
        if setting.options is None:
            continue
        own = [entry for entry in plan.entries if entry.setting is setting]
        if not any(entry.expansion for entry in own) and ((own and setting.key != 'expand') or not anything):
            reasons = collections.Counter(entry.note for entry in own or plan.entries)
            summary = ', '.join(f'{reason} ({count})' for reason, count in reasons.items())
            raise ExpandError(f'{setting.key}: nothing to expand: {summary or "no conv or linear layer"}')
        # A layer that is merged at the start holds its factors only for a moment.
        drawn = [entry.numel for entry in plan.entries if entry.merges_at_start and entry.replaces_weight]
        size = plan.params_after + max(drawn, default=0)
        if size > setting.options.max_params:
            raise ExpandError(
                f'{setting.key}.max_params: the model would grow from {plan.params_before:,} to {size:,} '
                f'parameters, past {setting.options.max_params:,.0f}. Lower r, exclude layers, or raise max_params'
            )
