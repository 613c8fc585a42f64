"""``expand``, ``merge`` and ``factors`` on whole models."""

import copy
import io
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
from torch.testing import assert_close

import expand_mm
from expand_mm import ExpandError, expand, factors, merge
from expand_mm.algebra.model import apply_settings, expanded_layers
from expand_mm.algebra.options import Options
from expand_mm.algebra.plan import Setting

X = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))


def notes(model, **options):
    return {
        entry.name: entry.note for entry in apply_settings(model, {'': Setting('expand', Options(**options))}).entries
    }


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({}, ['0', '3']),
        (dict(min_kernel=1), ['0', '3', '4']),
        (dict(min_kernel=5), ['0']),
        (dict(type='FC'), ['7']),
        (dict(type='cl+fc', exclude='0'), ['3', '7']),
        (dict(include=['[34]']), ['3']),
    ],
)
def test_options_choose_layers(options, expected):
    assert list(expanded_layers(expand(small_net(), **options))) == expected


def test_pattern_on_a_parent_reaches_its_layers():
    model = nn.ModuleDict(dict(backbone=small_net(), head=small_net()))
    assert list(expanded_layers(expand(model, exclude='backbone'))) == ['head.0', 'head.3']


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
        (dict(r=1e9), 'expand.max_params'),
        (dict(r=1e308), 'expand.r'),
        (dict(max_params=1000), 'expand.max_params'),
        (dict(r=1), "layer '0': CK at r=1 is too narrow.*Set expand.r=4"),
        (dict(type='CL', r=0.5), "layer '0': CL at r=0.5 is too narrow.*expand.r to 1"),
    ],
)
def test_bad_options_name_the_cause_and_change_nothing(options, message):
    model = small_net()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ExpandError, match=message):
        expand(model, **options)
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_ck_falls_back_to_cl_where_it_cannot_keep_the_weight_and_says_so():
    assert notes(small_net(), r=2)['3'] == 'CK cannot start from this weight; set expand.r=3 to split it'
    model = small_net()
    with pytest.warns(UserWarning, match="2 layers are expanded as CL.*'0'.*expand.r=4"):
        expand(model, 'CK', 2)
    assert len(factors(model[0])) == 3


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
    found = notes(model)
    assert list(expanded_layers(model)) == ['ok', 'deformable.conv_offset']
    words = dict(transposed='transposed', volume='Conv3d', deformable='Deform', switchable='SAConv', spectral='derived')
    words.update(parametrized='derived', tied='tied', twin='tied', frozen='frozen', lazy='no shape')
    for name, word in words.items():
        assert word in found[name]


@pytest.mark.parametrize('kind', ['CK+FC', 'CL+FC'])
def test_round_trip_restores_classes_keys_and_hooks(kind):
    model = small_net().eval()
    plain = copy.deepcopy(model)
    random_state = torch.get_rng_state()
    expand(model, kind)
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
    model = shake(expand(small_net(), 'CK+FC')).eval()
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


def test_the_extra_width_holds_more_than_copies():
    conv = expand(nn.Conv2d(4, 4, 3), 'CL', 4)
    assert torch.linalg.matrix_rank(factors(conv)[1].flatten(1)) == 16


@pytest.mark.parametrize('layer', [ConvWS2d(3, 4, 3), ConvAWS2d(3, 4, 3)])
def test_subclasses_that_work_on_their_weight(layer):
    expected = layer(X)
    assert_close(expand(layer)(X), expected, rtol=1e-4, atol=1e-4)


def test_attention_reads_a_weight_without_calling_its_layer():
    attention, tokens = nn.MultiheadAttention(8, 2), torch.randn(3, 2, 8)
    expected = attention(tokens, tokens, tokens)[0]
    output = expand(attention, 'FC')(tokens, tokens, tokens)[0]
    assert_close(output, expected)
    output.square().sum().backward()
    assert all(factor.grad.any() for factor in factors(attention.out_proj))


@pytest.mark.parametrize('source', [None, dict(type='CK'), dict(type='CL', r=2), dict(type='CK', r=1, init='paper')])
def test_state_dicts_of_any_scheme_load_strictly(source):
    trained = shake(small_net() if source is None else expand(small_net(), **source)).eval()
    model = expand(small_net()).eval()
    state = trained.state_dict()
    keys = list(state)
    model.load_state_dict(state)
    assert list(state) == keys
    assert_close(model(X), trained(X))


def test_a_weight_of_another_shape_is_a_size_mismatch():
    with pytest.raises(RuntimeError, match='size mismatch for weight'):
        expand(nn.Conv2d(3, 4, 3)).load_state_dict(nn.Conv2d(3, 4, 5).state_dict())


def test_assigning_to_the_weight_is_refused():
    with pytest.raises(ExpandError, match='merge it first'):
        expand(nn.Conv2d(3, 4, 3)).weight = nn.Parameter(torch.zeros(4, 3, 3, 3))


def test_product_ignores_autocast_and_follows_the_dtype():
    conv = shake(expand(nn.Conv2d(3, 4, 3)))
    exact = conv.weight
    with torch.autocast('cpu', dtype=torch.bfloat16):
        assert torch.equal(conv.weight, exact)
        assert conv(X).dtype == torch.bfloat16
    assert_close(conv.half().weight, exact.half(), rtol=1e-2, atol=1e-3)
    assert merge(conv).weight.dtype == torch.float16


def test_nonlinear_model_is_never_merged_but_starts_a_linear_one():
    model = shake(expand(small_net(), act_cfg=dict(type='ReLU')))
    with pytest.raises(ExpandError, match="layer '0' is nonlinear"):
        merge(model)
    linear = expand(small_net())
    linear.load_state_dict(model.state_dict())
    assert_close(factors(linear[0]), factors(model[0]), rtol=0, atol=0)
    with pytest.raises(ExpandError, match='nonlinear chain'):
        expand(small_net(), 'CL').load_state_dict(model.state_dict())


def test_merge_at_start_leaves_a_plain_model_at_the_chains_product():
    chain, control = expand(small_net(), init='paper'), expand(small_net(), init='paper', merge_at_start=True)
    assert type(control[0]) is nn.Conv2d
    assert_close(control[0].weight, chain[0].weight)


def test_traced_model_follows_its_factors():
    model = expand(small_net()).eval()
    with torch.no_grad():
        buffer = io.BytesIO()
        torch.jit.save(torch.jit.trace(model, X), buffer)
        assert_close(torch.jit.load(io.BytesIO(buffer.getvalue()))(X), model(X))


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
    model = shake(expand_mm.expand(small_net().cuda(), kind))
    assert_close(model[0].weight.cpu(), copy.deepcopy(model).cpu()[0].weight)
    optimizer, scaler = torch.optim.AdamW(model.parameters(), fused=True), torch.cuda.amp.GradScaler(init_scale=8)
    before = [factor.clone() for factor in factors(model[0])]
    with torch.autocast('cuda'):
        loss = model(X.cuda()).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    assert not any(map(torch.equal, before, factors(model[0])))
