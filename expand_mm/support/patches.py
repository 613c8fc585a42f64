"""Every lasting change that the plugin makes to another library, and when it makes it.

Each wrapper calls what it wraps, and leaves work that has nothing of ours in it as it was. What concerns one Runner
alone is bound to that Runner, in ``plugin/engine/binding.py``. Wrappers are given by name, so that this module imports
none of the libraries, and any part of the package can import it.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.optim import Optimizer

Function = Callable[..., Any]


class Patch(NamedTuple):
    owner: str
    name: str
    wrapper: str  # within `expand_mm`. It gets the original as its first argument.


# At import. A config's keys must be seen before DDP and the optimizer get the model, which is before any hook runs.
MMENGINE = (
    Patch('mmengine.runner:Runner', 'build_model', 'plugin.engine.entry:build_model'),
    Patch('mmengine.runner:Runner', 'register_hooks', 'plugin.engine.entry:register_hooks'),
    Patch('mmengine.runner:Runner', 'load_checkpoint', 'plugin.engine.entry:load_checkpoint'),
    Patch('mmengine.runner:FlexibleRunner', 'build_strategy', 'plugin.engine.entry:build_strategy'),
)
# When a command, or a Runner that uses the plugin, first works in that library's scope.
DATASETS = {
    'mmdet': (
        Patch('mmdet.datasets:XMLDataset', 'load_data_list', 'data.datasets:load_voc'),
        Patch('mmdet.datasets:VOCDataset', '__init__', 'data.datasets:name_own_classes'),
        Patch('mmdet.datasets:CocoDataset', 'load_data_list', 'data.datasets:load_coco'),
        Patch('mmdet.datasets.api_wrappers:COCO', '__init__', 'data.datasets:open_coco'),
    ),
    'mmseg': (Patch('mmseg.datasets:BaseSegDataset', 'load_data_list', 'data.datasets:load_masks'),),
}
# When a layer is first expanded, together with each optimizer's `step`.
OPTIMIZER_STATE = Patch('torch.optim:Optimizer', 'load_state_dict', 'algebra.fitted.saved:load_state_dict')


def around(owner: object, name: str, wrapper: Function) -> None:
    """Replace ``owner.name`` by a call of ``wrapper``, which gets the original as its first argument."""
    setattr(owner, name, _wrapped(getattr(owner, name), wrapper))


@functools.cache
def patch_mmengine() -> None:
    for patch in MMENGINE:
        _apply(patch)


@functools.cache
def patch_datasets(scope: str | None) -> None:
    for patch in DATASETS.get(scope or '', ()):
        _apply(patch)


@functools.cache
def patch_layer_loading() -> None:
    """At import: a plain conv or linear layer can load the factors of an expanded one, and is known as loaded."""
    take_factors = _ours('algebra.paper.loading:take_factors')
    note = _ours('algebra.loaded:note')

    def loader_for(kind: type[nn.Module]) -> Function:
        def load_from_state_dict(layer: nn.Module, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
            take_factors(layer, state, prefix, *rest)
            note(layer, state, prefix)
            super(kind, layer)._load_from_state_dict(state, prefix, *rest)  # type: ignore[misc]

        return load_from_state_dict

    for kind in (nn.Conv2d, nn.Linear):
        kind._load_from_state_dict = loader_for(kind)  # type: ignore[method-assign]


@functools.cache
def patch_optimizers() -> None:
    """When a layer is first expanded: wrap the optimizer classes that exist, and those defined later."""
    _apply(OPTIMIZER_STATE)
    kinds = [Optimizer]
    for kind in kinds:
        kinds += [child for child in kind.__subclasses__() if child not in kinds]
        _wrap_step(kind)
    Optimizer.__init_subclass__ = classmethod(_init_optimizer_subclass)  # type: ignore[assignment]


@functools.cache
def patch_compiled_ops() -> None:
    """When a model first takes ``channels_last``. All of mmcv's ops reach their kernels through one module."""
    if find_spec('mmcv') and find_spec('mmcv._ext'):
        kernels = import_module('mmcv._ext')
        for name, _ in inspect.getmembers(kernels, inspect.isbuiltin):
            around(kernels, name, _ours('plugin.models.layout:call_contiguous'))


@functools.cache
def patch_nms() -> None:
    """When a Runner first works on Apple's GPU."""
    if find_spec('mmcv') and find_spec('mmcv._ext'):
        around(import_module('mmcv._ext'), 'nms', _ours('plugin.engine.device:call_off_mps'))


def set_device(name: str) -> None:
    """Under ``--device``. MMEngine chooses when it is imported, and has no setting for it."""
    vars(import_module('mmengine.device.utils'))['DEVICE'] = name


def _init_optimizer_subclass(kind: type[Optimizer], **options: object) -> None:
    super(Optimizer, kind).__init_subclass__(**options)  # A mixin or `Generic` may come after it.
    _wrap_step(kind)


def _wrap_step(kind: type[Optimizer]) -> None:
    step = next(vars(base)['step'] for base in kind.__mro__ if 'step' in vars(base))
    if any(step is vars(base).get('step') for base in kind.__mro__[1:] if issubclass(base, Optimizer)):
        return  # Its parent's is wrapped.
    wrapper = _ours('algebra.fitted.stepping:step_chains')
    if getattr(step, 'hooked', False):
        # torch has put its hooks around this step, and a scheduler may hold the result: go inside it.
        for cell in step.__closure__ or ():
            if cell.cell_contents is step.__wrapped__:
                cell.cell_contents = step.__wrapped__ = _wrapped(step.__wrapped__, wrapper)
                return
    kind.step = _wrapped(step, wrapper)  # type: ignore[method-assign]


def _apply(patch: Patch) -> None:
    around(resolve_name(patch.owner), patch.name, _ours(patch.wrapper))


def _ours(name: str) -> Function:
    return resolve_name(f'expand_mm.{name}')


def _wrapped(original: Function, wrapper: Function) -> Function:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return call
