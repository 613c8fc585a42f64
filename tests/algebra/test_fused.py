"""Factors suit torch's fused and foreach optimizer kernels, which walk a parameter and its gradient as flat memory."""

import copy

import pytest
import torch
from chains import shake
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.optim import SGD, AdamW
from torch.testing import assert_close

from expand_mm import expand

LAYOUTS = [torch.contiguous_format, torch.channels_last]
sizes = st.integers(1, 3)


def assert_same_strides(layer, x):
    """On torch 2.1, CUDA's kernels compare even the strides of axes of length one."""
    layer(x).square().sum().backward()
    assert [each.grad.stride() for each in layer.parameters()] == [each.stride() for each in layer.parameters()]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(sizes, sizes, sizes),
    st.sampled_from([1, 2, 3, 7, (1, 3), (3, 1)]),
    st.tuples(st.sampled_from(['CK', 'CL']), st.sampled_from([0.3, 1, 4])),
    st.sampled_from(LAYOUTS),
    st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_a_convs_gradients_have_the_factors_strides(channels, kernel, setting, layout, dtype):
    inputs, outputs, groups = channels
    conv = nn.Conv2d(groups * inputs, groups * outputs, kernel, groups=groups, dtype=dtype)
    expand(conv, *setting, min_kernel=1, init='paper').to(memory_format=layout)
    assert_same_strides(conv, torch.randn(2, conv.in_channels, 8, 8, dtype=dtype))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(sizes, sizes, st.sampled_from([0.3, 1, 4]))
def test_a_linear_layers_gradients_have_the_factors_strides(inputs, outputs, r):
    assert_same_strides(expand(nn.Linear(inputs, outputs), 'CL+FC', r, init='paper'), torch.randn(2, inputs))


@pytest.mark.parametrize('layout', LAYOUTS)
@pytest.mark.parametrize('scheme', ['CK', 'CL'])
@pytest.mark.parametrize(('kind', 'options'), [(SGD, dict(momentum=0.9)), (AdamW, {})])
@pytest.mark.parametrize(
    'kernel',
    ['foreach', pytest.param('fused', marks=pytest.mark.skipif(torch.__version__ < '2.4', reason='none for a CPU'))],
)
def test_steps_equal_the_ordinary_optimizers(kernel, kind, options, scheme, layout):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, groups=8), nn.Conv2d(8, 1, 3)).double()
    model = shake(expand(model, scheme, init='paper')).to(memory_format=layout)
    twin, x = copy.deepcopy(model), torch.randn(2, 3, 9, 9, dtype=torch.float64)
    for each, choice in ((model, {kernel: True}), (twin, {})):
        optimizer = kind(each.parameters(), lr=1e-3, weight_decay=0.1, **options, **choice)
        for _ in range(3):
            optimizer.zero_grad()
            each(x).tanh().square().mean().backward()
            optimizer.step()
    assert_close(model.state_dict(), twin.state_dict())
