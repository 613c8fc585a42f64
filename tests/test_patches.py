"""What the plugin changes in other libraries, and that it leaves other code alone."""

from pkgutil import resolve_name

import pytest
import torch
from mmengine.hooks import CheckpointHook
from runs import CK, config, python, runner, train
from torch import nn

import expand_mm
from expand_mm.support import patches

OUR_KEYS = ('precision_recall', 'channels_last', 'cache_images', 'custom_imports')


def test_the_import_changes_only_what_patches_py_lists():
    code = """
import sys, torch, mmengine.runner, mmengine.hooks, mmengine.optim

def attributes():
    modules = [each for name, each in sys.modules.items() if name.startswith(('torch.optim', 'torch.nn', 'mmengine'))]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    return {(owner, name): value for owner in {*modules, *classes} for name, value in vars(owner).items()}

before = attributes()
import expand_mm
known = {owner for owner, _ in before}
for (owner, name), value in attributes().items():
    is_code = callable(value) or isinstance(value, classmethod)
    if is_code and owner in known and before.get((owner, name)) is not value:
        print(f'{owner.__name__}.{name}')
"""
    listed = {f'{patch.owner.partition(":")[2]}.{patch.name}' for patch in patches.MMENGINE}
    assert set(python('-c', code).stdout.split()) == listed | {
        f'{kind}._load_from_state_dict' for kind in ('Conv2d', 'Linear')
    }


@pytest.mark.parametrize(
    'patch',
    [*patches.MMENGINE, *patches.DATASETS['mmdet'], *patches.DATASETS['mmseg'], patches.OPTIMIZER_STATE],
    ids=str,
)
def test_each_patch_wraps_the_librarys_own_function_once(patch):
    for _ in range(2):
        patches.patch_datasets(patch.owner.partition('.')[0])
        expand_mm.expand(nn.Conv2d(1, 1, 3))
    ours = vars(resolve_name(patch.owner))[patch.name]
    assert ours.__code__.co_filename == patches.__file__
    assert ours.__wrapped__.__code__.co_filename != patches.__file__


@pytest.mark.parametrize(('kind', 'arguments'), [(nn.Linear, (2, 2)), (nn.Conv2d, (2, 2, 1))])
def test_a_later_base_of_a_layer_still_loads(kind, arguments):
    class Renames(nn.Module):
        def _load_from_state_dict(self, state, prefix, *rest):
            state[prefix + 'bias'] = state.pop(prefix + 'offset')
            super()._load_from_state_dict(state, prefix, *rest)

    layer = type('Layer', (kind, Renames), {})(*arguments)
    layer.load_state_dict(dict(weight=layer.weight, offset=torch.ones(2)))
    assert layer.bias.tolist() == [1, 1]


def test_a_runner_without_our_keys_stays_stock_beside_one_that_has_them(data, tmp_path):
    ours = train(config('segmentor', data, expand=CK), tmp_path / 'ours')
    cfg = config('segmentor', data, expand_r=4)
    for key in OUR_KEYS:
        cfg.pop(key)
    stock = train(cfg, tmp_path / 'stock')
    for built, is_bound in ((ours, True), (stock, False)):
        (hook,) = (hook for hook in built.hooks if isinstance(hook, CheckpointHook))
        assert ('train' in vars(built)) == ('_save_best_checkpoint' in vars(hook)) == is_bound
        assert any(type(hook).__module__.startswith('expand_mm') for hook in built.hooks) == is_bound
    assert not (tmp_path / 'stock/.lock').exists()
    cfg.load_from = str(tmp_path / 'ours/iter_4.pth')
    assert runner(cfg, tmp_path / 'test').test()['mIoU'] == ours.test()['mIoU']
