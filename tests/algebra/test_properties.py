"""Layers whose factors are Parameters, against the literal chain, over random layer shapes."""

import copy

import pytest
import torch
from chains import convs, input_for, literal_chain, pairs, seeded, shake
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import expand_mm
from expand_mm.algebra.paper import exact as products

TIGHT = dict(rtol=1e-9, atol=1e-9)
schemes = st.sampled_from(['CK', 'CL'])
layouts = st.sampled_from([torch.contiguous_format, torch.channels_last])


def assert_equals_chain(layer, activation=None):
    chain, x = literal_chain(layer, activation), input_for(layer)
    ours, theirs = layer(x), chain(x)
    assert_close(ours, theirs, **TIGHT)
    upstream = torch.randn_like(ours)
    expected = list(torch.autograd.grad(theirs, [x, *chain.parameters()], upstream))
    if activation is None:  # No norm layer follows, so the factors' gradients are held back.
        plain = expand_mm.merge(copy.deepcopy(layer))
        (of_weight,) = torch.autograd.grad(plain(x), plain.weight, upstream)
        own = slice(1, len(expand_mm.factors(layer)) + 1)
        gain = sum(gradient.square().sum() for gradient in expected[own]) / of_weight.square().sum()
        expected[own] = [gradient / max(1, gain) for gradient in expected[own]]
    assert_close(torch.autograd.grad(ours, [x, *layer.parameters()], upstream), expected, **TIGHT)


@pytest.mark.parametrize('scheme', ['CL', 'CK'])
@pytest.mark.parametrize('has_norm', [False, True])
def test_with_no_norm_after_it_a_chain_steps_as_far_as_the_plain_layer(scheme, has_norm):
    conv = nn.Conv2d(16, 32, 3, bias=False).double()
    nn.init.kaiming_normal_(conv.weight)
    expand_mm.expand(nn.Sequential(conv, nn.BatchNorm2d(32) if has_norm else nn.ReLU()), scheme, 4, init='paper')
    shake(conv, 0.2 * has_norm)
    gradient = torch.randn(32, 16, 3, 3, dtype=torch.float64)
    before = (conv.weight * gradient).sum()
    before.backward()
    torch.optim.SGD(conv.parameters(), 1e-6).step()
    fall = (before - (conv.weight * gradient).sum()) / (1e-6 * gradient.square().sum())
    assert fall > 5 if has_norm else 0.9 < fall < 1.1


@seeded
@given(convs(), schemes, st.sampled_from([0.3, 1, 1.5, 2, 4]), layouts)
def test_outputs_and_gradients_equal_the_chain(conv, scheme, r, layout):
    assert_equals_chain(expand_mm.expand(conv, scheme, r, min_kernel=1, init='paper').to(memory_format=layout))


@seeded
@given(convs(), schemes, st.sampled_from([4, 5.3, 8]))
def test_a_loaded_weight_is_the_product_and_still_equals_the_chain(conv, scheme, r):
    assume(max(conv.kernel_size) < 11)
    state = copy.deepcopy(conv.state_dict())
    expand_mm.expand(conv, scheme, r, min_kernel=1, init='paper').load_state_dict(state)
    assert_close(conv.weight.clone(), state['weight'], **TIGHT)
    assert_equals_chain(shake(conv))


@seeded
@given(convs(), schemes)
def test_nonlinear_layer_is_the_real_chain(conv, scheme):
    expand_mm.expand(conv, scheme, 2, min_kernel=1, init='paper', act_cfg=dict(type='LeakyReLU', negative_slope=0.2))
    assert_equals_chain(conv, nn.LeakyReLU(0.2))


@seeded
@given(pairs(1, 9), st.sampled_from([1, 1.5, 4]), st.booleans())
def test_linear_layers(sizes, r, bias):
    torch.manual_seed(0)
    linear = nn.Linear(*sizes, bias=bias, dtype=torch.float64)
    state = copy.deepcopy(linear.state_dict())
    expand_mm.expand(linear, 'FC', r, init='paper').load_state_dict(state)
    assert_close(linear.weight.clone(), state['weight'], **TIGHT)
    assert_equals_chain(shake(linear))


@seeded
@given(convs(), schemes, layouts)
def test_merge_gives_the_same_function_in_the_same_layout(conv, scheme, layout):
    plain = copy.deepcopy(conv).to(memory_format=layout)
    shake(expand_mm.expand(conv, scheme, 4, min_kernel=1, init='paper')).to(memory_format=layout)
    x = input_for(conv)
    before = conv(x)
    if conv.kernel_size != (1, 1):
        assert before.is_contiguous() == plain(x).is_contiguous()
    expand_mm.merge(conv)
    assert type(conv) is nn.Conv2d
    assert list(conv.state_dict()) == list(plain.state_dict())
    assert_close(conv(x), before, **TIGHT)


@seeded
@given(convs(), schemes)
def test_product_in_pieces_equals_the_whole(conv, scheme):
    expand_mm.expand(conv, scheme, 3, min_kernel=1, init='paper')
    factors = [factor.detach() for factor in expand_mm.factors(conv)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, 'PIECE_NUMEL', 16)
        assert_close(products.exact_product(factors), conv.weight.clone(), **TIGHT)
        assert products.error_against_chain(conv.weight.detach(), factors) < 1e-12
        assert products.error_against_chain(conv.weight.detach() * 2, factors) > 1e-4


@pytest.mark.parametrize(
    ('layer', 'scheme', 'shapes'),
    [
        (nn.Conv2d(3, 5, 3), 'CL', [(12, 3, 1, 1), (20, 12, 3, 3), (5, 20, 1, 1)]),
        (nn.Conv2d(3, 5, 3), 'CK', [(12, 3, 2, 2), (5, 12, 2, 2)]),
        (nn.Conv2d(3, 5, 5), 'ck', [(12, 3, 3, 3), (5, 12, 3, 3)]),
        (nn.Conv2d(3, 5, 7), 'CK', [(12, 3, 3, 3), (20, 12, 3, 3), (5, 20, 3, 3)]),
        (nn.Conv2d(3, 5, 9), 'CK', [(12, 3, 3, 3), (20, 12, 3, 3), (20, 20, 3, 3), (5, 20, 3, 3)]),
        (nn.Conv2d(6, 6, 5, groups=6), 'CK', [(24, 1, 3, 3), (6, 4, 3, 3)]),
        (nn.Conv2d(3, 5, (1, 7)), 'CK', [(12, 3, 1, 1), (20, 12, 1, 7), (5, 20, 1, 1)]),
        (nn.Conv2d(3, 5, 4), 'CK', [(12, 3, 1, 1), (20, 12, 4, 4), (5, 20, 1, 1)]),
        (nn.Linear(3, 5), 'cl+fc', [(12, 3), (20, 12), (5, 20)]),
    ],
)
def test_chain_shapes(layer, scheme, shapes):
    assert [
        tuple(factor.shape) for factor in expand_mm.factors(expand_mm.expand(layer, scheme, 4, init='paper'))
    ] == shapes
