"""Products are composed once where that is safe, and are never stale."""

import copy

import pytest
import torch
from chains import shake
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from expand_mm import clip_grad_norm_, expand, factors, merge
from expand_mm.algebra import reuse

X = torch.randn(2, 4, 8, 8, generator=torch.Generator().manual_seed(0))


class SharedHead(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.conv, self.reentrant = nn.Conv2d(4, 4, 3, padding=1), reentrant

    def forward(self, x):
        for level in range(3):
            plain = self.reentrant is None or level == 1
            x = self.conv(x) if plain else checkpoint(self.conv, x, use_reentrant=self.reentrant)
        return x


@pytest.fixture
def composed(monkeypatch):
    calls, compose = [], reuse.compose
    monkeypatch.setattr(reuse, 'compose', lambda chain: calls.append(1) or compose(chain))
    return calls


def test_shared_layer_is_composed_once_per_step_and_once_per_evaluation(composed):
    model = expand(SharedHead())
    for _ in range(2):
        model(X).sum().backward()
    assert len(composed) == 2
    model.eval()
    for mode in (torch.inference_mode, torch.no_grad, torch.no_grad):
        with mode():
            model(X)
    assert len(composed) == 3


@pytest.mark.parametrize('reentrant', [True, False])
def test_checkpointing_keeps_the_gradients(reentrant):
    model = shake(expand(SharedHead()))
    saving = copy.deepcopy(model)
    saving.reentrant = reentrant
    for each in (model, saving):
        each(X.clone().requires_grad_()).square().mean().backward()
    assert_close([f.grad for f in factors(saving.conv)], [f.grad for f in factors(model.conv)])


def step(model):
    with torch.enable_grad():
        model(X).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


def swap_as_ema_does(model):
    for parameter, other in zip(model.parameters(), shake(copy.deepcopy(model)).parameters()):
        parameter.data.copy_(other.data)


def rebind(model):
    factors(model.conv)[0].data = factors(model.conv)[0].data * 2


@pytest.mark.parametrize(
    'change',
    [
        step,
        swap_as_ema_does,
        rebind,
        lambda model: model.load_state_dict(SharedHead().state_dict()),
        lambda model: factors(model.conv)[1][1, 1, 1].add_(1),
    ],
)
def test_evaluation_sees_every_change(change):
    model = expand(SharedHead()).eval()
    with torch.no_grad():
        before = model(X)
        change(model)
        assert not torch.allclose(model(X), before)
        assert_close(model(X), merge(copy.deepcopy(model))(X))


def test_a_failed_forward_leaves_no_product_behind():
    model = expand(SharedHead())
    with pytest.raises(RuntimeError):
        model(X[:, :2])
    for _ in range(2):
        model.conv(X).sum().backward()
    assert all(factor.grad.any() for factor in factors(model.conv))


def test_functional_gradients():
    model = shake(expand(SharedHead()))
    parameters = dict(model.named_parameters())
    gradients = torch.func.grad(lambda p: torch.func.functional_call(model, p, X).mean())(parameters)
    assert_close(list(gradients.values()), list(torch.autograd.grad(model(X).mean(), list(parameters.values()))))


@pytest.mark.parametrize('training', [True, False])
def test_functional_transforms_of_the_input(training):
    model = shake(expand(SharedHead())).train(training)
    plain = merge(copy.deepcopy(model))
    assert_close(*(torch.func.grad(lambda x, net=net: net(x).mean())(X) for net in (model, plain)))
    with torch.no_grad():
        assert_close(torch.vmap(model)(X), plain(X))
        assert_close(model(X), plain(X))


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float64])
def test_inference_mode_sees_an_ema_swap_in_any_dtype(dtype):
    model, x = expand(SharedHead()).to(dtype).eval(), X.to(dtype)
    with torch.inference_mode():
        before = model(x)
        swap_as_ema_does(model)
        assert not torch.allclose(model(x), before)


def test_a_device_without_autocast_or_values():
    model = expand(SharedHead()).eval()
    with torch.no_grad():
        shape = model(X).shape
        model.to('meta')
        assert [model(X.to('meta')).shape for _ in range(2)] == [shape, shape]
    model.train()(X.to('meta')).sum().backward()
    assert clip_grad_norm_(model.parameters(), 1).is_meta
