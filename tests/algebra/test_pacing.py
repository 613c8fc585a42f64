"""With a plain optimizer, the product steps and decays as the plain weight would."""

import copy

import pytest
import torch
from chains import literal_chain
from torch import nn
from torch.optim import SGD, AdamW
from torch.testing import assert_close

from expand_mm import expand

LAYERS = [('CL', 3, 4), ('CL', 3, 1.5), ('CK', 3, 3), ('CK', 3, 4), ('CK', 3, 8), ('CK', 5, 4), ('CK', 7, 4)]


def pair(scheme, kernel, r, **options):
    plain = nn.Conv2d(16, 24, kernel, bias=False, dtype=torch.float64)
    return plain, expand(copy.deepcopy(plain), scheme, r, **options)


def update(layer, optimizer, gradient):
    before = layer.weight.detach().clone()
    (layer.weight * gradient).sum().backward()
    optimizer.step()
    return layer.weight.detach() - before


@pytest.mark.parametrize('layer', LAYERS)
def test_sgd_step_on_a_smooth_gradient_matches_the_plain_one(layer):
    plain, expanded = pair(*layer)
    gradient = torch.randn(24, 16, 1, 1, dtype=torch.float64)
    theirs, ours = (update(each, SGD(each.parameters(), lr=1e-4), gradient) for each in (plain, expanded))
    assert 1 <= (ours * theirs).sum() / theirs.square().sum() < 1.15


@pytest.mark.parametrize('layer', LAYERS)
def test_adamw_step_is_about_as_long_as_the_plain_one(layer):
    plain, expanded = pair(*layer)
    gradient = torch.randn_like(plain.weight)
    theirs, ours = (update(each, AdamW(each.parameters(), lr=1e-4), gradient) for each in (plain, expanded))
    assert 0.8 < ours.norm() / theirs.norm() < 1.25


@pytest.mark.parametrize('kind', [SGD, AdamW])
@pytest.mark.parametrize('layer', LAYERS)
def test_decay_shrinks_the_product_once(kind, layer):
    theirs, ours = (update(each, kind(each.parameters(), lr=0.1, weight_decay=0.5), 0) for each in pair(*layer))
    assert_close(ours, theirs)


def test_papers_init_trains_exactly_as_its_chain():
    _, layer = pair('CL', 3, 2, init='paper')
    chain, x = literal_chain(layer), torch.randn(2, 16, 5, 5, dtype=torch.float64)
    for each in (layer, chain):
        optimizer = SGD(each.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
        for _ in range(3):
            optimizer.zero_grad()
            each(x).square().mean().backward()
            optimizer.step()
    assert_close(list(layer.parameters()), list(chain.parameters()))


def test_schedulers_and_checkpoints_see_the_users_own_groups():
    _, layer = pair('CK', 3, 4)
    optimizer = SGD(layer.parameters(), lr=0.1, weight_decay=0.01)
    groups, saved = optimizer.param_groups, copy.deepcopy(optimizer.state_dict()['param_groups'])
    update(layer, optimizer, 1)
    assert optimizer.param_groups is groups
    assert optimizer.state_dict()['param_groups'] == saved
    groups[0]['lr'] = 0
    assert not update(layer, optimizer, 1).any()


def test_a_step_that_raises_loses_no_setting():
    _, layer = pair('CK', 3, 4)
    twin = copy.deepcopy(layer)
    optimizer = SGD(layer.parameters(), lr=0.1)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    assert_close(update(layer, optimizer, 1), update(twin, SGD(twin.parameters(), lr=0.1), 1))
    assert len(optimizer.param_groups) == 1


def test_an_unknown_optimizer_is_left_alone_with_a_warning():
    _, layer = pair('CK', 3, 4)
    with pytest.warns(UserWarning, match='per-factor learning rates in Rprop'):
        assert update(layer, torch.optim.Rprop(layer.parameters()), 1).any()


@pytest.mark.parametrize('kind', [SGD, AdamW])
def test_rates_survive_torch_compile(kind):
    plain, layer = pair('CL', 3, 4)
    expected = update(plain, kind(plain.parameters(), lr=0.1, weight_decay=0.5), 0)
    optimizer, before = kind(layer.parameters(), lr=0.1, weight_decay=0.5), layer.weight.detach().clone()
    (layer.weight * 0).sum().backward()
    torch.compile(lambda: optimizer.step(), backend='eager')()
    assert_close(layer.weight - before, expected)
