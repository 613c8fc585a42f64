"""A checkpoint of format version 2 must merge and resume in every later release. Never edit its values."""

from collections import OrderedDict

import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner, runner
from runs import cli
from torch import nn, tensor
from torch.testing import assert_close
from torch.utils.data import DataLoader

import expand_mm
from expand_mm.algebra.compose import compose

# What release 0.3.1 held after three steps of a 1x3 conv.
WEIGHT = tensor([[[[0.0026038, 0.1928232, -0.4057327]]], [[[-0.3073349, -0.2037468, 0.0995577]]]])
MOMENTUM = tensor(
    [[[[0.3657897, 0.3183961]], [[0.3580510, -0.2507308]]], [[[-0.4414671, -0.1071141]], [[-0.0940960, 0.5716572]]]]
)
FRAMES = {
    'input_frame': tensor([[[0.9082683, -0.0441546], [-0.0441546, 1.0821965]]]),
    'output_frame': tensor([[[0.9328060, -0.1677665], [-0.1677665, 1.0361379]]]),
}
PACE = dict(reference=0.7587466, mean=0.8480461, peak=1.4000504, response=0.9214535, steps=3.0, samples=3.0)
SGD = dict(lr=0.1, momentum=0.5, dampening=0, weight_decay=0, nesterov=False, maximize=False, foreach=None)


def optimizer_state():
    main = [[[-0.0619050, 0.0939689], [0.0883458, -0.4551948]], [[-0.3930414, -0.1034538], [-0.1075557, 0.0239781]]]
    chain = {
        'main': tensor(main),
        **FRAMES,
        'input_covariance': tensor([[[1.2863976, 0.1514597], [0.1514597, 0.7136023]]]),
        'output_covariance': tensor([[[1.0539814, 0.2875598], [0.2875598, 0.9460185]]]),
        **{name: tensor(value) for name, value in PACE.items()},
        'step': 3,
        'base_rate': 0.2,
    }
    state = {0: {'momentum_buffer': MOMENTUM.clone(), 'expand_mm': chain}}
    return {'state': state, 'param_groups': [{**SGD, 'differentiable': False, 'params': [0]}]}


@pytest.fixture
def checkpoint(tmp_path):
    main = [[[-0.0617451, 0.0900487], [0.0916360, -0.4553546]], [[-0.3929509, -0.1056708], [-0.1056950, 0.0238876]]]
    shape = {'scheme': 'CK', 'r': 4.0, 'widths': (1, 2, 2, 2), 'kernels': ((1, 2), (1, 2), (1, 1)), 'groups': 1}
    record = {'format': 2, 'layers': {'conv': 'CK r=4 init=preserve'}, 'plain_config': {'model': {'type': 'OneConv'}}}
    content = {
        'meta': {'epoch': 0, 'iter': 3, 'seed': 0, 'dataset_meta': {'classes': ('cell',)}, 'expand_mm': record},
        'state_dict': OrderedDict({'conv.weight': WEIGHT}),
        'chains': {'conv': {**FRAMES, 'main': tensor(main), 'shape': shape}},
        'message_hub': {
            'log_scalars': {'train/loss': [tensor([7.0], dtype=torch.float64), tensor([1.0], dtype=torch.float64)]},
            'runtime_info': {'iter': 2},
            'resumed_keys': {'train/loss': True, 'iter': True},
        },
        'optimizer': optimizer_state(),
    }
    torch.save(content, tmp_path / 'format_2.pth')
    return tmp_path / 'format_2.pth'


class OneConv(BaseModel):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, (1, 3), bias=False)

    def forward(self, inputs, mode):
        return dict(loss=self.conv(inputs).sum())


def test_it_merges(checkpoint, tmp_path):
    cli('merge', checkpoint, tmp_path / 'merged.pth')
    merged = torch.load(tmp_path / 'merged.pth', weights_only=True)
    assert_close(dict(merged['state_dict']), {'conv.weight': WEIGHT}, rtol=0, atol=0)


@pytest.mark.parametrize('device', ['cpu', 'mps'])
def test_it_resumes_also_where_the_device_has_no_float64(device, checkpoint, tmp_path, monkeypatch):
    built = Runner(
        OneConv(),
        str(tmp_path),
        train_dataloader=DataLoader([dict(inputs=torch.ones(1, 1, 3))]),
        train_cfg=dict(by_epoch=False, max_iters=4),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=7)),
        experiment_name=f'format_2_{device}',
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False)),
        cfg=dict(expand=dict(type='CK', r=4)),
    )
    monkeypatch.setattr(runner, 'get_device', lambda: device)  # It decides only where a resumed file is loaded.
    built.resume(str(checkpoint))
    assert torch.equal(built.model.conv.weight, WEIGHT)
    built.train()
    saved = torch.load(tmp_path / 'iter_4.pth', weights_only=True)
    chain = saved['optimizer']['state'][0]['expand_mm']
    assert (saved['meta']['expand_mm']['format'], chain['step'], chain['steps'], chain['samples']) == (4, 4, 4, 4)
    assert_close(chain['reference'], tensor(PACE['reference']))
    assert built.model.conv.weight.sum() < WEIGHT.sum()
    assert {each.dtype for log in saved['message_hub']['log_scalars'].values() for each in log} == {torch.float32}


def test_an_optimizers_state_from_a_loop_of_ones_own_keeps_its_frame_and_momentum():
    layer = expand_mm.expand(nn.Conv2d(1, 2, (1, 3), bias=False))
    layer.load_state_dict({'weight': WEIGHT})
    optimizer, state = torch.optim.SGD(layer.parameters(), 7), optimizer_state()
    state['state'][0]['expand_mm']['step'] = 5  # No refit follows, so the main factor is the migrated one.
    state['param_groups'][0]['lr'] = 0
    optimizer.load_state_dict(state)
    layer.weight.grad = torch.zeros_like(WEIGHT)
    optimizer.step()
    first, _, last = expand_mm.factors(layer)
    kept = optimizer.state[layer.weight]
    assert_close(compose([first, kept['expand_mm']['main'], last]), WEIGHT)
    assert torch.equal(kept['expand_mm']['input_frame'], FRAMES['input_frame'])
    assert torch.equal(kept['momentum_buffer'], MOMENTUM / 2)
