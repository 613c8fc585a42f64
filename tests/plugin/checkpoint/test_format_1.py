"""A checkpoint of format version 1 must merge and resume in every later release. Never edit its values."""

from collections import OrderedDict

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from runs import CK, EMA, cli, config, runner, train, weights
from torch import nn, tensor
from torch.testing import assert_close
from torch.utils.data import DataLoader

from expand_mm.algebra.compose import compose

WEIGHT = tensor([[[[1.0, 2.0, 0.0], [3.0, 5.0, 2.0], [0.0, 3.0, 4.0]]]])
SGD = dict(lr=0.5, momentum=0.5, dampening=0, weight_decay=0, nesterov=False, maximize=False, foreach=None)


@pytest.fixture
def checkpoint(tmp_path):
    first = tensor(
        [[[[1.0, 2.0], [3.0, 4.0]]], [[[0.0, 0.0], [0.0, 1.0]]], [[[1.0, 0.0], [0.0, 0.0]]], [[[0.0, 1.0], [0.0, 0.0]]]]
    )
    second = tensor(
        [[[[1.0, 0.0], [0.0, 1.0]], [[0.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, 0.0]]]]
    )
    state = {
        'conv.weight_factor0': first,
        'conv.weight_factor1': second,
        'conv.bias': tensor([0.25]),
        'conv.weight': WEIGHT,
    }
    momenta = [torch.zeros(4, 1, 2, 2), torch.zeros(1, 4, 2, 2), tensor([1.0])]
    record = {'format': 1, 'layers': {'conv': 'CK r=4 init=preserve'}, 'plain_config': {'model': {'type': 'OneConv'}}}
    content = {
        'meta': {'epoch': 0, 'iter': 1, 'seed': 0, 'dataset_meta': {'classes': ('cell',)}, 'expand_mm': record},
        'state_dict': OrderedDict(state),
        'message_hub': {
            'log_scalars': {'train/loss': [tensor([7.0], dtype=torch.float64), tensor([1.0], dtype=torch.float64)]},
            'runtime_info': {'iter': 0},
            'resumed_keys': {'train/loss': True, 'iter': True},
        },
        'optimizer': {
            'state': {index: {'momentum_buffer': momentum} for index, momentum in enumerate(momenta)},
            'param_groups': [{**SGD, 'differentiable': False, 'params': [0, 1, 2]}],
        },
    }
    torch.save(content, tmp_path / 'format_1.pth')
    return tmp_path / 'format_1.pth'


class OneConv(BaseModel):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 3)

    def forward(self, inputs, mode):
        return dict(loss=self.conv(inputs).sum())


def test_it_merges(checkpoint, tmp_path):
    cli('merge', checkpoint, tmp_path / 'merged.pth')
    merged = torch.load(tmp_path / 'merged.pth', weights_only=True)
    assert_close(dict(merged['state_dict']), {'conv.weight': WEIGHT, 'conv.bias': tensor([0.25])}, rtol=0, atol=0)
    assert merged['meta']['dataset_meta'] == {'classes': ('cell',)}
    assert Config.fromfile(tmp_path / 'merged.py').model.type == 'OneConv'


def test_it_resumes(checkpoint, tmp_path):
    runner = Runner(
        OneConv(),
        str(tmp_path),
        train_dataloader=DataLoader([dict(inputs=torch.zeros(1, 3, 3))]),
        train_cfg=dict(by_epoch=False, max_iters=2),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1)),
        load_from=str(checkpoint),
        resume=True,
        experiment_name='format_1',
        cfg=dict(expand=dict(type='CK', r=4)),
    )
    runner.train()
    assert_close(runner.model.conv.weight, WEIGHT)
    assert runner.model.conv.bias.item() == 0.25 - 0.5 * (0.5 * 1 + 1)  # the saved rate and momentum, and one step
    assert runner.message_hub.get_scalar('train/loss').data[0].tolist() == [7, 0.25]


def as_format_1(path, init):
    """Version 1 held every chain as version 2 holds the paper's."""
    content = torch.load(path, weights_only=True)
    del content['chains']
    record = content['meta']['expand_mm']
    record.update(format=1, layers={name: text.replace('paper', init) for name, text in record['layers'].items()})
    torch.save(content, path)
    return content


RECIPES = dict(
    one_group={},
    a_group_each=dict(optim_wrapper__paramwise_cfg=dict(custom_keys={'decoder': dict(lr_mult=0.1)}, norm_decay_mult=0)),
    adamw=dict(optim_wrapper__optimizer=dict(_delete_=True, type='AdamW', lr=1e-3)),
)


@pytest.mark.parametrize('recipe', RECIPES)
def test_the_default_goes_on_from_the_saved_weights_ema_step_and_schedule(recipe, data, tmp_path):
    common = dict(custom_hooks=EMA, param_scheduler=[dict(type='CosineAnnealingLR', by_epoch=False)], **RECIPES[recipe])
    train(config('segmentor', data, expand=dict(CK, init='paper'), **common), tmp_path / 'old')
    unbroken = train(config('segmentor', data, expand=CK, **common), tmp_path / 'new')
    saved = as_format_1(path := tmp_path / 'old/iter_2.pth', 'preserve')
    cfg = config('segmentor', data, expand=CK, resume=True, load_from=str(path), **common)
    key, seen = 'backbone.decoder.0.conv_block.convs.0.conv.weight', {}

    class Look(Hook):
        def before_train(self, runner):
            average = next(hook for hook in runner.hooks if hasattr(hook, 'ema_model')).ema_model.module
            seen.update(
                step=runner.iter, raw=runner.model.get_parameter(key).clone(), ema=average.state_dict()[key].clone()
            )
            seen['moments'] = {p.ndim for p in runner.optim_wrapper.optimizer.state if p.shape[2:] != (1, 1)}

    resumed = runner(cfg, tmp_path / 'resumed')
    resumed.register_hook(Look())
    resumed.train()
    raw = compose([saved['ema_state_dict'][f'module.{key}_factor{index}'] for index in range(2)])
    assert (seen['step'], seen['moments']) == (2, {1})
    assert_close([seen['raw'], seen['ema']], [raw, saved['state_dict'][key]])
    assert resumed.optim_wrapper.get_lr() == unbroken.optim_wrapper.get_lr()
    assert resumed.param_schedulers[0].state_dict() == unbroken.param_schedulers[0].state_dict()
    assert 'goes on under the new rule' in next(tmp_path.glob('resumed/*/*.log')).read_text()


def test_the_papers_init_resumes_exactly(data, tmp_path):
    common = dict(expand=dict(CK, init='paper'), custom_hooks=EMA)
    train(config('segmentor', data, **common), tmp_path / 'a')
    as_format_1(path := tmp_path / 'a/iter_2.pth', 'paper')
    train(config('segmentor', data, resume=True, load_from=str(path), **common), tmp_path / 'b')
    assert_close(*(weights(tmp_path / name / 'iter_4.pth') for name in 'ab'), rtol=0, atol=0)
