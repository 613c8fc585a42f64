"""Choosing which layers of a model to expand, and how, without changing or allocating anything."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torch import nn

from ..errors import ExpandError, suggest
from ..tables import format_table
from .factorize import filters_for, unreachable
from .layer import expansion_of
from .options import Options
from .schemes import PATCH, Chain, Expansion, can_split, chain_for

# From this rate on, a kernel that CK cannot start from is expanded as CL instead of being refused.
FALLBACK_RATE = 2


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

    @property
    def merges_at_start(self) -> bool:
        return bool(self.setting and self.setting.options and self.setting.options.merge_at_start)

    @property
    def added_params(self) -> int:
        if self.expansion is None or self.merges_at_start:
            return 0
        return self.expansion.numel - self.expansion.chain.weight_numel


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
            scheme, params = 'skipped', ''
            if entry.expansion is not None:
                chain = entry.expansion.chain
                scheme, params = f'{chain.scheme} r={chain.r:g}', f'{chain.weight_numel:,} -> {entry.expansion.numel:,}'
            rows.append((entry.name or '(the model)', scheme, params, entry.note))
        expanded = sum(entry.expansion is not None for entry in self.entries)
        return (
            f'{format_table(rows)}\n{expanded} layers expanded, {len(self.entries) - expanded} skipped. '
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
        part = max((part for name in names for part in _lineage(name) if part in settings), key=len, default=None)
        setting = None if part is None else settings[part]
        if part is None or setting is None or setting.options is None:
            entries.append(Entry(names[0], layer, None, note=f'{setting.key} is None' if setting else 'no expand key'))
        elif reason := _reason_to_skip(layer, _spellings(names, part), setting.options, unusable):
            entries.append(Entry(names[0], layer, setting, note=reason))
        else:
            chain, note = _choose_chain(layer, names[0], setting.key, setting.options)
            expansion = Expansion(names[0], chain, setting.options.init, setting.options.act_cfg, layer in before_norm)
            entries.append(Entry(names[0], layer, setting, expansion, note))
    plan = Plan(entries, sum(p.numel() for p in owners if not nn.parameter.is_lazy(p)))
    _check_plan(plan, settings.values())
    children = dict(model.named_children())
    if {'teacher', 'student'} <= children.keys() and not all(e.expansion.fitted for e in entries if e.expansion):
        raise ExpandError("a mean teacher averages the student's weights, which init='paper' and act_cfg replace")
    return plan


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


def _choose_chain(layer: nn.Module, name: str, key: str, options: Options) -> tuple[Chain, str]:
    assert isinstance(layer, (nn.Conv2d, nn.Linear))
    scheme, note, r = options.conv_scheme or 'FC', '', options.r
    if isinstance(layer, nn.Linear):
        scheme = 'FC'
    elif scheme == 'CK' and options.fitted:
        if layer.kernel_size == (1, 1):
            scheme = 'CL'
        elif r < PATCH**2:
            scheme, note = 'CL', f'CK takes patches from {key}.r={PATCH**2}'
    elif scheme == 'CK' and not can_split(layer.kernel_size):
        scheme, note = 'CL', f'CK cannot split a {layer.kernel_size[0]}x{layer.kernel_size[1]} kernel'
    chain = chain_for(layer, scheme, r, options.fitted)
    if options.fitted:
        if r < 1:
            raise unreachable(chain, name, key)
        width = chain.widths[1] // chain.widths[0]
        return chain, note or (f'width beyond r={width} buys nothing' if r > width else '')
    if options.init == 'preserve' and filters_for(chain) is None:
        if r < FALLBACK_RATE:
            raise unreachable(chain, name, key)
        return chain_for(layer, 'CL', r), f'CK at r={r:g} is too narrow to start from this weight'
    return chain, note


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
        drawn = [
            e.expansion.numel for e in plan.entries if e.expansion and e.merges_at_start and not e.expansion.fitted
        ]
        if (size := plan.params_after + max(drawn, default=0)) > setting.options.max_params:
            raise ExpandError(
                f'{setting.key}.max_params: the model would grow from {plan.params_before:,} to {size:,} '
                f'parameters, past {setting.options.max_params:,.0f}. Lower r, exclude layers, or raise max_params'
            )
