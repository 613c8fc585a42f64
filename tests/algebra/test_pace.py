"""How long a step is: each bound of the rule, by its documented value."""

import pytest
import torch
from torch import nn, optim
from torch.testing import assert_close

from expand_mm import expand
from expand_mm.algebra.fitted import rule

FLOOR = 4


class Layers:
    """Layers of one weight of size one each, whose frames can change nothing. A step shows the pace alone."""

    def __init__(self, count=1, lr=1e-3, start=1.0, rates=None, **options):
        self.model = expand(nn.Sequential(*[nn.Conv2d(1, 1, 1, bias=False) for _ in range(count)]).double(), 'CL')
        self.weights = [nn.init.constant_(layer.weight, start) for layer in self.model]
        groups = [dict(params=weight, lr=rate) for weight, rate in zip(self.weights, rates or [lr] * count)]
        self.optimizer = optim.SGD(groups, lr=lr, **options)

    def step(self, *gradients, times=1):
        for _ in range(times):
            before = [weight.item() for weight in self.weights]
            for weight, gradient in zip(self.weights, gradients):
                weight.grad = None if gradient is None else torch.full_like(weight, gradient)
            self.optimizer.step()
        return [old - weight.item() for old, weight in zip(before, self.weights)]


def test_slow_layers_are_raised_to_the_floor_and_fast_ones_keep_the_plain_step():
    assert Layers(3).step(0.5, 1, 50) == pytest.approx([FLOOR * 1e-3, FLOOR * 1e-3, 50e-3])


def test_layers_with_no_gradient_do_not_lower_the_floor():
    assert Layers(5).step(None, 0, None, 1, 50) == pytest.approx([0, 0, 0, FLOOR * 1e-3, 50e-3])


def test_the_floor_stays_when_the_gradients_collapse():
    layers = Layers()
    layers.step(1, times=3)
    assert layers.step(0.2, times=200) == pytest.approx([FLOOR * 1e-3], rel=1e-3)


@pytest.mark.parametrize(('gradient', 'step'), [(1, 0.004), (8, 0.032), (12.5, 0.035), (30, 0.035), (80, 0.08)])
def test_the_floor_is_lifted_fourfold_up_to_its_limit(gradient, step):
    assert Layers().step(gradient) == pytest.approx([step])


def test_the_running_mean_keeps_95_percent():
    layers = Layers()
    layers.step(1, times=40)
    assert layers.step(0.5) == pytest.approx([FLOOR * 1e-3 * 0.5 / 0.975])


def test_a_dead_layers_noise_is_enlarged_a_hundredfold_at_most():
    assert Layers(3).step(1e-6, 1, 1)[0] == pytest.approx(100 * 1e-6 * 1e-3)


def test_a_spike_counts_as_three_times_the_mean():
    layers = Layers()
    (usual,) = layers.step(1, times=10)
    assert layers.step(1000) == pytest.approx([3 * usual])


@pytest.mark.parametrize('bad_step', [0, 1, 2, 30])
@pytest.mark.parametrize('bad', [1e4, 0])
def test_one_bad_batch_is_forgotten(bad_step, bad):
    layers = Layers()
    for step in range(33):
        (last,) = layers.step(bad if step == bad_step else 1)
    assert last == pytest.approx(FLOOR * 1e-3)


def test_the_cap_holds_with_momentum_included_and_keeps_the_meaning_of_lr_mult():
    layers = Layers(2, rates=[0.1, 0.01], momentum=0.5)
    assert layers.step(100, 100, times=50) == pytest.approx([0.2, 0.02])


def test_a_capped_step_follows_the_schedule_down():
    layers = Layers(lr=0.1)
    layers.step(100)
    layers.optimizer.param_groups[0]['lr'] = 0.01
    assert layers.step(100) == pytest.approx([0.02])


def test_a_weight_that_starts_at_zero_takes_a_norm_from_its_shape():
    assert Layers(lr=0.1, start=0).step(100) == pytest.approx([0.2 * 0.3])


@pytest.mark.parametrize('spelling', ['scheduler', 'scaled groups'])
def test_steps_depend_on_the_rates_in_force_and_not_on_their_spelling(spelling):
    rates = [0.001, 0.005, 0.01, 0.005]
    by_hand, other = Layers(lr=0.001, momentum=0.9), Layers(lr=1.0, momentum=0.9)
    if spelling == 'scheduler':
        optim.lr_scheduler.LambdaLR(other.optimizer, lambda step: rates[step])  # It leaves an `initial_lr` of one.
    for rate in rates:
        for layers in (by_hand, other):
            layers.optimizer.param_groups[0]['lr'] = rate
        assert other.step(5) == by_hand.step(5)


def test_classical_momentum_takes_nesterovs_steps_and_leaves_the_optimizer_as_it_is():
    def trained(nesterov):
        torch.manual_seed(0)
        model = expand(nn.Sequential(nn.Conv2d(3, 6, 3, bias=False), nn.Conv2d(6, 4, 1, bias=False)).double())
        groups = [dict(params=model[0].weight, lr=0.02, weight_decay=0.3), dict(params=model[1].weight, momentum=0.5)]
        optimizer = optim.SGD(groups, 0.01, momentum=0.9, nesterov=nesterov)
        for _ in range(8):
            optimizer.zero_grad()
            model(torch.randn(4, 3, 6, 6).double()).square().mean().backward()
            optimizer.step()
        assert [group['nesterov'] for group in optimizer.param_groups] == [nesterov] * 2
        return model.state_dict()

    assert_close(trained(False), trained(True), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(('options', 'sign'), [(dict(dampening=0.5), 1), (dict(maximize=True), -1)])
def test_other_kinds_of_momentum_keep_their_own_steps(options, sign):
    assert Layers(momentum=0.5, **options).step(1) == pytest.approx([sign * FLOOR * 1e-3])


def test_refits_and_samples_thin_out_to_every_64th_and_every_8th_step():
    refits, samples = ([step for step in range(400) if rule.schedule(step)[kind]] for kind in (0, 1))
    assert refits == [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 320, 384]
    assert samples[-3:] == [376, 384, 392]


def test_a_momentum_that_never_settles_counts_as_99_percent():
    (first,) = Layers(lr=0.01, momentum=1.5, dampening=0.5).step(1e4)
    assert first == pytest.approx(0.2 * (1 - 0.99))


def test_a_frame_turns_the_step_and_leaves_its_length():
    """The weak input is favoured, and a lasting change of direction is made up for at a quarter a sample."""
    layer = expand(nn.Conv2d(2, 1, 1, bias=False).double(), 'CL')
    nn.init.constant_(layer.weight, 1)
    optimizer = optim.SGD(layer.parameters(), 1e-3)

    def step(*gradient):
        before = layer.weight.detach().clone()
        layer.weight.grad = torch.tensor(gradient, dtype=torch.float64).view(1, 2, 1, 1)
        optimizer.step()
        return (layer.weight - before).norm().item(), optimizer.state[layer.weight]['expand_mm']['response'].item()

    for _ in range(200):
        length, strong = step(50, 0)
    assert strong < 0.5
    assert length == pytest.approx(50e-3, rel=0.05)
    _, after_one_sample = step(0, 50)
    weak = optimizer.state[layer.weight]['expand_mm']['input_frame'][0, 1, 1].item() ** 2
    assert after_one_sample == pytest.approx(0.75 * strong + 0.25 * weak)


def test_a_covariance_that_gives_no_frame_leaves_the_last_one():
    layers = Layers()
    layers.step(1, times=4)
    entry = layers.optimizer.state[layers.weights[0]]['expand_mm']
    entry['input_covariance'].fill_(torch.inf)
    assert layers.step(1) == pytest.approx([FLOOR * 1e-3])
