"""Large float32 products run in oneDNN on a CPU, and must equal the ordinary ones."""

import copy

import pytest
import torch
from chains import literal_chain, shake
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from expand_mm import expand
from expand_mm.algebra import matmul

sizes = st.integers(1, 40)


def assert_near(ours, exact):
    for value, reference in zip(ours, exact, strict=True):
        assert value.dtype == torch.float32
        assert (value - reference).norm() <= 1e-5 * reference.norm()


def derivatives(product, left, right):
    value = product(left, right)
    first = torch.autograd.grad(value.square().sum(), (left, right), create_graph=True)
    return value, *first, *torch.autograd.grad(sum(each.square().sum() for each in first), (left, right))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(sizes, sizes, sizes, st.booleans())
def test_value_and_two_derivatives_at_any_shape(rows, hidden, columns, transposed):
    torch.manual_seed(0)
    left = torch.rand(hidden, rows).T if transposed else torch.rand(rows, hidden)
    pair = left.requires_grad_(), torch.rand(hidden, columns, requires_grad=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matmul, 'ONEDNN_FROM', 1)
        ours = derivatives(lambda a, b: matmul.multiply(a[None], b[None], live=True), *pair)
    assert_near(ours, derivatives(torch.mm, *(each.double() for each in pair)))


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize('channels', [(65, 65), (48, 129), (129, 48)])
@pytest.mark.parametrize(('scheme', 'kernel'), [('CK', 3), ('CK', 7), ('CL', 3)])
def test_gradients_of_a_wide_layer_equal_the_chain(scheme, kernel, channels, layout):
    layer = shake(expand(nn.Conv2d(*channels, kernel), scheme)).to(memory_format=layout)
    chain, x = literal_chain(copy.deepcopy(layer).double()), torch.randn(1, channels[0], 8, 8)
    ours = torch.autograd.grad(layer(x).square().sum(), list(layer.parameters()))
    assert_near(ours, torch.autograd.grad(chain(x.double()).square().sum(), list(chain.parameters())))


def test_a_wide_layers_backward_pass_ignores_autocast():
    layer = shake(expand(nn.Conv2d(256, 64, 3, bias=False), 'CL'))
    expected = torch.autograd.grad(layer.weight.square().sum(), list(layer.parameters()))
    with torch.autocast('cpu'):
        assert_close(torch.autograd.grad(layer.weight.square().sum(), list(layer.parameters())), expected)


@pytest.mark.parametrize('gradient', [torch.ones(()).expand(5, 7), torch.arange(70.0).view(5, 14)[:, 1::2]])
def test_a_gradient_need_not_be_dense(gradient, monkeypatch):
    monkeypatch.setattr(matmul, 'ONEDNN_FROM', 1)
    left, right = torch.rand(5, 3, requires_grad=True), torch.rand(3, 7, requires_grad=True)
    ours = torch.autograd.grad(matmul.multiply(left[None], right[None], live=True), (left, right), gradient)
    assert_near(ours, (gradient @ right.T, left.T @ gradient))
