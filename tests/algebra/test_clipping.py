"""Clipping sees the norm that the plain model's gradients have."""

import copy
import math

import pytest
import torch
from chains import small_net
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from expand_mm import clip_grad_norm_, expand, factors


def backward(model, x):
    model(x).square().sum().backward()
    return [parameter.grad.clone() for parameter in model.parameters()]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([('CK', 3, 3), ('CK', 3, 3.6), ('CK', 5, 4), ('CK', 7, 5.3), ('CK', 3, 8), ('CL', 2, 1.5)]),
    st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(1, 3)),
    st.sampled_from([1, 2, math.inf]),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_norm_is_the_plain_one_and_every_gradient_shrinks_alike(setting, sizes, order, layout):
    torch.manual_seed(0)
    (scheme, kernel, r), (inputs, outputs, groups) = setting, sizes
    plain = nn.Conv2d(groups * inputs, groups * outputs, kernel, groups=groups, dtype=torch.float64)
    layer = expand(copy.deepcopy(plain), scheme, r).to(memory_format=layout)
    x = torch.randn(2, groups * inputs, 9, 9, dtype=torch.float64)
    _, before = backward(plain, x), backward(layer, x)
    norm = nn.utils.clip_grad_norm_(plain.parameters(), math.inf, order).item()
    assert clip_grad_norm_(layer.parameters(), 2 * norm, order).item() == pytest.approx(norm)
    assert_close([parameter.grad for parameter in layer.parameters()], before, rtol=0, atol=0)
    clip_grad_norm_(layer.parameters(), str(norm / 4), norm_type=order)  # text, as from YAML
    assert_close([4 * parameter.grad for parameter in layer.parameters()], before, rtol=1e-5, atol=1e-9)


def test_whole_model_with_linear_layers():
    plain, x = small_net(), torch.randn(2, 3, 8, 8)
    model = expand(copy.deepcopy(plain), 'CK+FC')
    backward(plain, x), backward(model, x)
    assert_close(clip_grad_norm_(model.parameters(), 1), nn.utils.clip_grad_norm_(plain.parameters(), 1))


@pytest.mark.parametrize('init', ['paper', 'preserve'])
def test_the_papers_chains_and_lone_frames_count_as_they_are(init):
    layer = expand(nn.Conv2d(3, 4, 3), 'CL', init=init)
    backward(layer, torch.randn(1, 3, 5, 5))
    clipped = list(layer.parameters()) if init == 'paper' else factors(layer)[0]
    assert_close(clip_grad_norm_(clipped, math.inf), nn.utils.clip_grad_norm_(clipped, math.inf))


def test_a_gradient_that_is_not_finite_is_reported():
    layer = expand(nn.Conv2d(3, 4, 3, bias=False))
    backward(layer, torch.full((1, 3, 5, 5), math.nan))
    with pytest.raises(RuntimeError, match='non-finite'):
        clip_grad_norm_(layer.parameters(), 1, error_if_nonfinite=True)
