"""The weight decay that the rule adds. A rate of next to nothing leaves it as the only thing that moves a weight."""

import copy

import pytest
import torch
from chains import convs, input_for, seeded, small_net
from hypothesis import given
from torch import nn, optim
from torch.testing import assert_close

from expand_mm import ExpandError, expand

TINY = 1e-12


def step(model, optimizer, count=1, x=None):
    for number in range(count):
        batch = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(number), dtype=torch.float64)
        optimizer.zero_grad()
        (model(batch if x is None else x) - 1).square().mean().backward()
        optimizer.step()


def two_convs(**options):
    return expand(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3)).double(), **options)


def shares_lost(model, optimizer):
    """What the next step takes off each conv's weight."""
    before = [layer.weight.norm().item() for layer in model]
    step(model, optimizer)
    return [1 - layer.weight.norm().item() / norm for layer, norm in zip(model, before)]


def near(*values):
    return pytest.approx(list(values), rel=1e-3, abs=1e-7)


@seeded
@given(convs())
def test_any_conv_shrinks_evenly_at_its_time_constant(conv):
    start, x = copy.deepcopy(conv), input_for(conv).detach()
    expand(conv, steps_per_epoch=80)
    step(conv, optim.SGD(conv.parameters(), TINY, momentum=0.9), 7, x)
    assert_close(conv.weight, start.weight * (1 - 1 / 400) ** 6, rtol=1e-6, atol=1e-8)  # The first step sets the rate.
    assert_close(conv.bias, start.bias)


@pytest.mark.parametrize(
    ('options', 'share'),
    [
        (dict(steps_per_epoch=100, decay_epochs=3), 1 / 300),
        (dict(steps_per_epoch=2), 1 / 200),
        (dict(steps_per_epoch=100, decay_epochs=None), 0),
        ({}, 0),
    ],
)
def test_the_time_constant_is_in_epochs_with_a_floor_in_steps(options, share):
    model = two_convs(**options)
    step(model, optimizer := optim.SGD(model.parameters(), TINY))
    assert shares_lost(model, optimizer) == near(share, share)


def test_it_waits_for_the_warm_up_and_then_follows_the_rate():
    model = two_convs(steps_per_epoch=80)
    optimizer, lost = optim.SGD(model.parameters(), TINY), []
    for rate in (1, 2, 4, 4, 2, 0, 1):
        optimizer.param_groups[0]['lr'] = rate * TINY
        lost.append(shares_lost(model, optimizer)[0] * 400)
    assert lost == pytest.approx([0, 0, 0, 1, 0.5, 0, 0.25], abs=1e-3)


@pytest.mark.parametrize(
    ('second', 'share'), [(dict(lr=TINY / 10), 0.1), (dict(lr=0), 0), (dict(weight_decay=0), 0), ({}, 1)]
)
@pytest.mark.parametrize('named_in', ['the optimizer', 'the groups'])
def test_a_groups_lr_mult_and_decay_mult_hold(second, share, named_in):
    model = two_convs(steps_per_epoch=80)
    usual = dict(weight_decay=0.01)
    groups = [dict(usual, params=model[0].parameters()), dict(usual | second, params=model[1].parameters())]
    optimizer = optim.SGD(groups, TINY, **(usual if named_in == 'the optimizer' else {}))
    step(model, optimizer)
    assert shares_lost(model, optimizer) == near(1 / 400, share / 400)


@pytest.mark.parametrize(
    ('setting', 'own', 'added'),
    [('auto', 1 / 1000, 1 / 400 - 1 / 1000), ('auto', 1 / 900, 0), (5, 1 / 800, 1 / 800), (5, 1 / 100, 0)],
)
@pytest.mark.parametrize('kind', ['SGD', 'AdamW'])
def test_it_adds_only_what_the_optimizers_decay_lacks_and_leaves_a_tuned_recipe(kind, setting, own, added):
    def norm_after(**options):
        torch.manual_seed(0)
        model = two_convs(**options)
        if kind == 'SGD':
            optimizer = optim.SGD(model.parameters(), TINY, momentum=0.5, weight_decay=own * 0.5 / TINY)
        else:
            optimizer = optim.AdamW(model.parameters(), TINY, weight_decay=own / TINY)
        step(model, optimizer, 2)
        return model[0].weight.norm().item()

    assert 1 - norm_after(steps_per_epoch=80, decay_epochs=setting) / norm_after() == pytest.approx(added, rel=0.03)


def test_pruned_frozen_and_unused_weights_stay():
    model = two_convs(steps_per_epoch=1)
    unused = expand(nn.Conv2d(3, 4, 3).double(), steps_per_epoch=1)
    masks = [torch.rand_like(layer.weight) > 0.5 for layer in model]
    model[0].weight.data *= masks[0]
    before = copy.deepcopy([*model, unused])
    for layer, mask in zip(model, masks):
        layer.weight.register_hook(mask.mul)
    step(model, optim.SGD([*model.parameters(), *unused.parameters()], 0.01, momentum=0.9), 20)
    assert all(torch.equal(layer.weight != old.weight, mask) for layer, old, mask in zip(model, before, masks))
    assert torch.equal(unused.weight, before[2].weight)


def test_a_step_that_a_fused_optimizer_skips_takes_nothing_off():
    class Fused(optim.Optimizer):
        def step(self):
            pass

    model = two_convs(steps_per_epoch=80)
    step(model, optimizer := Fused(model.parameters(), dict(lr=0.1)))
    for overflow, share in ((1.0, 0), (0.0, 1 / 400)):
        optimizer.found_inf = torch.tensor(overflow)
        assert shares_lost(model, optimizer) == near(share, share)


def test_a_copy_and_a_resumed_run_go_on_as_the_unbroken_one():
    def with_optimizer(model):
        return model, optim.SGD(model.parameters(), 0.01, momentum=0.9)

    unbroken = with_optimizer(expand(small_net().double(), 'CK+FC', steps_per_epoch=60))
    step(*unbroken, 11)
    others = [with_optimizer(copy.deepcopy(unbroken[0]))]
    others += [with_optimizer(expand(small_net().double(), 'CK+FC', steps_per_epoch=n)) for n in (60, None)]
    for other in others:
        for source, target in zip(unbroken, other):
            target.load_state_dict(copy.deepcopy(source.state_dict()))
    for model, optimizer in (unbroken, *others):
        optimizer.param_groups[0]['lr'] = 0.005
        step(model, optimizer, 9)
    assert [torch.equal(model[0].weight, unbroken[0][0].weight) for model, _ in others] == [True, True, False]


@pytest.mark.parametrize(
    'options',
    [
        *(dict(decay_epochs=value) for value in (0, -1, True, 'none', float('nan'), [8])),
        *(dict(steps_per_epoch=value) for value in (0, '100')),
        dict(decay_epochs=4, init='paper'),
    ],
)
def test_bad_values_are_named(options):
    with pytest.raises(ExpandError, match=f'{next(iter(options))} must be'):
        two_convs(**options)
