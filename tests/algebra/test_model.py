"""``expand``, ``merge`` and ``factors`` on whole models."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from chains import shake, small_net
from mmcv.cnn import ConvAWS2d, ConvWS2d
from mmcv.ops import DeformConv2dPack, SAConv2d
from runs import ROOT
from torch import nn
from torch.ao import quantization
from torch.testing import assert_close

import expand_mm
from expand_mm import ExpandError, expand, factors, merge
from expand_mm.algebra.model import expansions
from expand_mm.algebra.plan import Setting
from expand_mm.plugin.models.expanding import apply_settings
from expand_mm.plugin.settings.options import parse_options

PAPER = dict(init='paper')
X = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def notes(model, **options):
    plan = apply_settings(model, {'': Setting('expand', parse_options(options))})
    return {entry.name: entry.note for entry in plan.entries}


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({}, ['0', '3', '4']),
        (dict(min_kernel=2), ['0', '3']),
        (dict(init='paper'), ['0', '3']),
        (dict(min_kernel=5), ['0']),
        (dict(type='FC'), ['7']),
        (dict(type='cl+fc', exclude='0'), ['3', '4', '7']),
        (dict(include=['[34]']), ['3', '4']),
    ],
)
def test_options_choose_layers(options, expected):
    assert list(expansions(expand(small_net(), **options))) == expected


def test_pattern_on_a_parent_reaches_its_layers():
    model = nn.ModuleDict(dict(backbone=small_net(), head=small_net()))
    assert list(expansions(expand(model, exclude='backbone'))) == ['head.0', 'head.3', 'head.4']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(type='CX'), 'expand.type must be one of'),
        *[
            (dict(r=r), 'expand.r must be a positive number')
            for r in (0, -1, '4', True, None, float('nan'), float('inf'))
        ],
        (dict(exlude='0'), "expand.exlude is not an option. Did you mean 'exclude'"),
        (dict(include='nope.*'), "expand.include: 'nope.*' matches no"),
        (dict(exclude=['0', 'nope']), "expand.exclude: 'nope' matches no"),
        (dict(include=[]), 'expand.include must be at least one'),
        (dict(min_kernel=2.5), 'expand.min_kernel'),
        (dict(min_kernel=9), 'nothing to expand'),
        (dict(init='zero'), 'expand.init'),
        (dict(act_cfg='ReLU'), 'expand.act_cfg'),
        (dict(act_cfg=dict(type='ReLU', slope=1)), 'expand.act_cfg'),
        (dict(r=1e9, init='paper'), 'expand.max_params'),
        (dict(r=1e308), 'expand.r'),
        (dict(r=1e9, init='paper', merge_at_start=True), 'expand.max_params'),
        (dict(max_params=1000), 'expand.max_params'),
        (dict(r=1, act_cfg=dict(type='ReLU')), "layer '0': CK at r=1 is too narrow.*Set expand.r=4"),
        (dict(type='CL', r=0.5), "layer '0': CL at r=0.5 is too narrow.*expand.r to 1"),
    ],
)
def test_bad_options_name_the_cause_and_change_nothing(options, message):
    model = small_net()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ExpandError, match=message):
        expand(model, **options)
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_the_plan_says_what_a_rate_buys():
    assert notes(small_net(), r=2)['3'] == 'CK takes patches from expand.r=4'
    assert list(notes(small_net(), r=8).values())[1:3] == [f'width beyond r={r} buys nothing' for r in (4, 1)]
    with pytest.warns(UserWarning, match="2 layers are expanded as CL.*'0'.*expand.r=4"):
        expand(small_net(), 'CK', 2)


def test_unusual_layers_are_skipped_with_their_reason():
    model = nn.ModuleDict(
        dict(
            ok=nn.Conv2d(4, 4, 3),
            transposed=nn.ConvTranspose2d(4, 4, 3),
            volume=nn.Conv3d(4, 4, 3),
            deformable=DeformConv2dPack(4, 4, 3),
            switchable=SAConv2d(4, 4, 3),
            spectral=nn.utils.spectral_norm(nn.Conv2d(4, 4, 3)),
            parametrized=nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 4, 3)),
            tied=nn.Conv2d(4, 4, 3),
            twin=nn.Conv2d(4, 4, 3),
            frozen=nn.Conv2d(4, 4, 3).requires_grad_(False),
            lazy=nn.LazyConv2d(4, 3),
        )
    )
    model.twin.weight = model.tied.weight
    found = notes(model, min_kernel=2)
    assert list(expansions(model)) == ['ok', 'deformable.conv_offset']
    words = dict(transposed='transposed', volume='Conv3d', deformable='Deform', switchable='SAConv', spectral='derived')
    words.update(parametrized='derived', tied='tied', twin='tied', frozen='frozen', lazy='no shape')
    for name, word in words.items():
        assert word in found[name]


@pytest.mark.parametrize('init', ['preserve', 'paper'])
@pytest.mark.parametrize('kind', ['CK+FC', 'CL+FC'])
def test_round_trip_restores_classes_keys_and_hooks(kind, init):
    model = small_net().eval()
    plain = copy.deepcopy(model)
    random_state = torch.get_rng_state()
    expand(model, kind, init=init).load_state_dict(plain.state_dict())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert isinstance(model[0], nn.Conv2d)
    assert_close(model(X), plain(X))
    expected = shake(model)(X)
    merge(merge(model))
    assert_close(model(X), expected)
    assert list(model.state_dict()) == list(plain.state_dict())
    assert [type(module) for module in model] == [type(module) for module in plain]
    assert b'expand_mm' not in pickle.dumps(model)


def test_copies_and_pickles_are_whole_and_independent():
    model = shake(expand(small_net(), 'CK+FC', **PAPER)).eval()
    with torch.no_grad():
        expected = model(X)
        copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        shake(model)
        for twin in copies:
            assert_close(twin(X), expected)


@pytest.mark.parametrize('scheme', ['CK', 'CL'])
def test_a_layer_that_starts_at_zero_is_exactly_zero_and_learns(scheme):
    conv = nn.Conv2d(3, 4, 3)
    nn.init.zeros_(conv.weight)
    optimizer = torch.optim.SGD(expand(conv, scheme).parameters(), lr=0.1)
    assert not conv.weight.any()
    conv(X).sum().backward()
    optimizer.step()
    assert conv.weight.all()


def test_the_papers_start_keeps_the_weights_size_where_no_norm_follows():
    model = small_net()
    nn.init.zeros_(model[7].weight)
    before = [model[index].weight.norm() for index in (0, 3)]
    expand(model, 'CK+FC', **PAPER)
    assert model[0].weight.norm() < 0.8 * before[0]
    assert_close(model[3].weight.norm(), before[1])
    assert not model[7].weight.any()
    assert [bool(factor.any()) for factor in factors(model[7])] == [False, True, True]


def test_the_extra_width_holds_more_than_copies():
    conv = expand(nn.Conv2d(4, 4, 3), 'CL', 4, **PAPER)
    conv.load_state_dict(nn.Conv2d(4, 4, 3).state_dict())
    assert torch.linalg.matrix_rank(factors(conv)[1].flatten(1)) == 16


@pytest.mark.parametrize('layer', [ConvWS2d(3, 4, 3), ConvAWS2d(3, 4, 3)])
def test_subclasses_that_work_on_their_weight(layer):
    output = expand(layer, **PAPER)(X)
    assert_close(output, merge(layer)(X), rtol=1e-4, atol=1e-4)


def test_attention_reads_a_weight_without_calling_its_layer():
    attention, tokens = nn.MultiheadAttention(8, 2), torch.randn(3, 2, 8)
    output = expand(attention, 'FC', **PAPER)(tokens, tokens, tokens)[0]
    assert_close(output, merge(copy.deepcopy(attention))(tokens, tokens, tokens)[0])
    output.square().sum().backward()
    assert all(factor.grad.any() for factor in factors(attention.out_proj))


@pytest.mark.parametrize('target', [None, dict(type='CK'), PAPER])
@pytest.mark.parametrize('source', [None, dict(type='CK'), PAPER, dict(PAPER, type='CL+FC', r=1)])
def test_state_dicts_of_any_scheme_load_strictly(source, target):
    trained = shake(small_net() if source is None else expand(small_net(), **source)).eval()
    model = (small_net() if target is None else expand(small_net(), **target)).eval()
    state = trained.state_dict()
    keys = list(state)
    model.load_state_dict(state)
    assert list(state) == keys
    assert_close(model(X), trained(X))


def test_a_weight_of_another_shape_is_a_size_mismatch():
    with pytest.raises(RuntimeError, match='size mismatch for weight'):
        expand(nn.Conv2d(3, 4, 3), **PAPER).load_state_dict(nn.Conv2d(3, 4, 5).state_dict())


@pytest.mark.parametrize('setting', [PAPER, dict(act_cfg=dict(type='ReLU'))], ids=['paper', 'act_cfg'])
@pytest.mark.parametrize(
    'action',
    [
        lambda m: setattr(m[0], 'weight', nn.Parameter(torch.zeros(8, 3, 5, 5))),
        lambda m: setattr(m[0].weight, 'requires_grad', False),
        lambda m: setattr(m[0].weight, 'data', torch.zeros(8, 3, 5, 5)),
        lambda m: nn.init.zeros_(m[0].weight),
        lambda m: m[0].reset_parameters(),
        lambda m: m[0].weight.data.clamp_(-0.1, 0.1),
        lambda m: m[0].weight.detach()[:4].__setitem__(0, 0),
        lambda m: m[0].weight.requires_grad_(False),
        lambda m: m[0].weight.data.__imul__(2),
        lambda m: torch.jit.trace(m, X),
        torch.jit.script,
        lambda m: quantization.prepare_qat(setattr(m, 'qconfig', quantization.default_qat_qconfig) or m),
    ],
)
def test_what_factors_cannot_serve_is_refused_by_name(action, setting):
    with pytest.raises(ExpandError, match=r'init=.?paper|act_cfg'):
        action(expand(small_net(), **setting))


def test_an_optimizer_that_is_older_than_the_factors_is_refused():
    model = small_net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    expand(model, **PAPER)(X).sum().backward()
    with pytest.raises(ExpandError, match='build the optimizer after'):
        optimizer.step()


def test_a_mean_teacher_keeps_its_students_parameters_or_is_refused():
    model = nn.ModuleDict(dict(student=small_net(), teacher=small_net().requires_grad_(False)))
    with pytest.raises(ExpandError, match='mean teacher'):
        expand(model, **PAPER)
    assert list(expand(model).student.state_dict()) == list(model.teacher.state_dict())


def test_product_ignores_autocast_and_follows_the_dtype():
    conv = shake(expand(nn.Conv2d(3, 4, 3), **PAPER))
    exact = conv.weight
    with torch.autocast('cpu', dtype=torch.bfloat16):
        assert torch.equal(conv.weight, exact)
        assert conv(X).dtype == torch.bfloat16
    assert_close(conv.half().weight.clone(), exact.half(), rtol=1e-2, atol=1e-3)
    assert merge(conv).weight.dtype == torch.float16


def test_nonlinear_model_is_never_merged_but_starts_a_linear_one():
    model = shake(expand(small_net(), act_cfg=dict(type='ReLU')))
    with pytest.raises(ExpandError, match="layer '0' is nonlinear"):
        merge(model)
    paper, fitted = expand(small_net(), **PAPER), expand(small_net())
    for linear in (paper, fitted):
        linear.load_state_dict(model.state_dict())
    assert_close(factors(paper[0]), factors(model[0]), rtol=0, atol=0)
    assert_close(fitted[0].weight, paper[0].weight.clone())
    for other in (small_net(), expand(small_net(), 'CL', **PAPER)):
        with pytest.raises(ExpandError, match="layer '0' is nonlinear"):
            other.load_state_dict(model.state_dict())


def test_merge_at_start_leaves_a_plain_model_at_the_chains_product():
    chain, control = expand(small_net(), init='paper'), expand(small_net(), init='paper', merge_at_start=True)
    assert type(control[0]) is nn.Conv2d
    assert_close(control[0].weight, chain[0].weight.clone())


def test_the_algebra_needs_torch_alone():
    code = (
        'import sys; sys.modules.update(mmengine=None, mmcv=None, mmdet=None, mmseg=None)\n'
        'import torch, expand_mm\n'
        'print(len(expand_mm.factors(expand_mm.expand(torch.nn.Conv2d(1, 1, 7)))))'
    )
    assert subprocess.check_output([sys.executable, '-c', code], cwd=ROOT, text=True) == '3\n'


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
@pytest.mark.parametrize('kind', ['CK+FC', 'CL+FC'])
def test_cuda_product_and_mixed_precision_step(kind):
    model = shake(expand_mm.expand(small_net().cuda(), kind, **PAPER))
    assert_close(model[0].weight.cpu(), copy.deepcopy(model).cpu()[0].weight.clone())
    optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.cuda.amp.GradScaler(init_scale=8)
    before = [factor.clone() for factor in factors(model[0])]
    with torch.autocast('cuda'):
        loss = model(X.cuda()).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert not any(map(torch.equal, before, factors(model[0])))
