"""Fitted chains against a literal chain of ``nn.Conv2d``, over random layer shapes."""

import copy

import pytest
import torch
import torch.nn.functional as F
from chains import convs, input_for, literal_chain, seeded
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, optim
from torch.testing import assert_close

from expand_mm import expand, factors
from expand_mm.algebra import schemes
from expand_mm.algebra.compose import compose
from expand_mm.algebra.fitted import moves, roots, rule

TIGHT = dict(rtol=1e-8, atol=1e-9)
OPTIMIZERS = [
    lambda p: optim.SGD(p, 0.05, momentum=0.9, weight_decay=0.1, nesterov=True),
    lambda p: optim.AdamW(p, 0.01, eps=1e-3, weight_decay=0.1),
    lambda p: optim.RMSprop(p, 0.01, eps=1e-3, weight_decay=0.1),
]
linears = st.builds(nn.Linear, st.integers(1, 6), st.integers(1, 6), dtype=st.just(torch.float64))
layers = convs() | linears
kinds = st.sampled_from(['CK+FC', 'CL+FC'])
blocks = st.sampled_from([4, schemes.BLOCK])


def backward(layer, x):
    layer.zero_grad()
    (layer(x) - 1).tanh().square().mean().backward()


def orthogonalised(move, layer):
    """The rule's own output frames, applied block by block. Their values have tests of their own."""
    outputs = len(move) // getattr(layer, 'groups', 1)
    size = max(size for size in range(1, schemes.BLOCK + 1) if outputs % size == 0)
    blocks = move.reshape(len(move) // size, size, -1)
    return (rule.output_frames(blocks @ blocks.mT) @ blocks).view(move.shape)


@seeded
@given(layers, kinds, blocks, st.sampled_from(OPTIMIZERS))
def test_each_step_is_that_of_a_literal_chain_whose_main_factor_the_same_optimizer_moves(layer, kind, block, make):
    """The rule's own part is the two frames, one positive factor on the gradient, and its taper."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schemes, 'BLOCK', block)
        optimizer = make([expand(layer, kind).weight])
        seen, inner = [], optimizer._init_group
        optimizer._init_group = lambda *args: (
            seen.append((layer.weight.detach().clone(), layer.weight.grad.clone())),
            inner(*args),
        )[1]
        main = nn.Parameter(factors(layer)[1])
        twin = make([main])
        for _ in range(4):
            x, before = input_for(layer), copy.deepcopy(layer)
            backward(layer, x)
            if not layer.weight.grad.all():  # A tap that meets only padding stays, and the chain then runs ahead.
                return
            optimizer.step()
            chain, (shown, gradient) = literal_chain(layer), seen.pop()
            chain[1].weight.data = shown.clone()
            assert_close(chain(x), before(x), **TIGHT)
            backward(chain, x)
            expected = chain[1].weight.grad
            if kind == 'CK+FC' and getattr(layer, 'stride', None) == (1, 1):
                rows, columns = ([min(i + 1, size - i) for i in range(size)] for size in expected.shape[2:])
                expected = expected * torch.tensor([[row * column for column in columns] for row in rows])
            assert_close(*(F.normalize(g.flatten(), dim=0) for g in (gradient, expected)), **TIGHT)
            main.data, main.grad = shown.clone(), gradient
            twin.step()
            chain[1].weight.data = shown + orthogonalised(main.detach() - shown, layer)
            assert_close(layer(x), chain(x), **TIGHT)


@seeded
@given(layers, kinds, blocks)
def test_a_refit_changes_the_frames_and_leaves_the_product(layer, kind, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schemes, 'BLOCK', block)
        weight, start = layer.weight.detach().clone(), factors(expand(layer, kind))
        optimizer = optim.SGD(layer.parameters(), lr=0)
        for _ in range(5):
            backward(layer, input_for(layer))
            optimizer.step()
            assert torch.equal(layer.weight, weight)
            assert_close(compose(factors(layer)), weight, **TIGHT)
        if layer.weight.shape[1] % 2 == 0:
            assert not torch.allclose(factors(layer)[0], start[0])


@pytest.mark.parametrize('size', [1, 4, 27, schemes.BLOCK])
@pytest.mark.parametrize('rank', [1, 500])
def test_frame_is_the_inverse_fourth_root_at_a_mean_square_eigenvalue_of_one(size, rank):
    rows = torch.randn(rank, size) * torch.logspace(0, -3, size)
    covariance = rows.T @ rows / (rows.square().sum() / size)
    values, vectors = torch.linalg.eigh(covariance.double() + 0.01 * torch.eye(size))
    expected = vectors * (values**-0.25 / (values**-0.5).mean().sqrt()) @ vectors.T
    frame = rule.input_frame(covariance[None, None], torch.tensor([1e9]))[0, 0]
    assert (frame - expected).norm() < 2e-3 * expected.norm()


@seeded
@given(st.integers(2, 64), st.integers(2, 80), st.sampled_from([1e-12, 1, 1e6]), st.integers(0, 99))
def test_the_output_frame_evens_a_move_out_and_keeps_its_directions_and_length(rows, columns, scale, seed):
    torch.manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    values = torch.logspace(0, -1.7, min(rows, columns)) * scale
    move = left * values @ right
    turned = left.T @ rule.output_frames((move @ move.T)[None])[0] @ move @ right.T / scale
    assert_close(turned, turned.diagonal().diag(), rtol=0, atol=2e-3)
    assert turned.diagonal().min() > 0.66 * turned.diagonal().max()
    assert_close(turned.norm(), (values / scale).norm(), rtol=2e-3, atol=0)


def test_the_output_frame_leaves_no_move_at_zero_and_rounding_noise_small():
    move = torch.tensor([[[0.0, 0], [0, 0]], [[1, 0], [0, 1e-6]]])
    nothing, turned = rule.output_frames(move @ move.mT) @ move
    assert not nothing.any()
    assert 1e-5 < turned[1, 1] < 1e-3


@pytest.mark.parametrize('groups', [2, 40])
def test_blocks_of_any_size_get_the_same_frames_together_and_alone(groups):
    steps = [torch.randn(shape, dtype=torch.float64) for shape in [(2, 64, 9), (1, groups * 3, 5), (1, 4, 2)]]
    sizes = [32, 3, 1]
    alone = [moves.orthogonalise([step], [size])[0] for step, size in zip(steps, sizes)]
    assert_close(moves.orthogonalise(steps, sizes), alone, **TIGHT)
    assert [torch.equal(*pair) for pair in zip(steps, alone)] == [False, False, True]


def test_a_frame_with_few_samples_stays_near_the_identity():
    covariance = torch.tensor([2.0, 0]).diag()[None, None]
    frame = rule.input_frame(covariance, torch.zeros(1))[0, 0]
    assert float(frame[1, 1] / frame[0, 0]) == pytest.approx((3.01 / 1.01) ** 0.25, rel=5e-3)


@pytest.mark.parametrize(
    ('kernel', 'stride', 'ratio'), [(3, 1, 2), (5, 1, 4), (7, 1, 6), ((1, 7), 1, 6), (7, 2, 2), (16, 16, 2)]
)
def test_the_centre_of_a_large_kernel_learns_faster_unless_the_conv_has_a_stride(kernel, stride, ratio, monkeypatch):
    monkeypatch.setattr(rule, 'schedule', lambda step: (False, False))  # The frame stays the identity.
    layer = expand(nn.Conv2d(1, 1, kernel, stride, dtype=torch.float64))
    start, layer.weight.grad = layer.weight.detach().clone(), torch.ones_like(layer.weight)
    optim.SGD([layer.weight], lr=0.01).step()
    row = (start - layer.weight.detach())[0, 0, 0]
    assert float(row[len(row) // 2] / row[0]) == pytest.approx(ratio)


def test_frames_speed_up_correlated_inputs():
    def final_loss(kind):
        torch.manual_seed(0)
        teacher, layer = nn.Conv2d(4, 4, 3, bias=False), nn.Conv2d(4, 4, 3, bias=False)
        optimizer = optim.SGD(layer.parameters(), lr=0.3)
        schedule = optim.lr_scheduler.LinearLR(optimizer, 1, 0, 150)
        if kind:
            expand(layer, kind)
        for _ in range(150):
            x = F.avg_pool2d(torch.randn(8, 4, 12, 12) + 2 * torch.randn(8, 1, 12, 12), 3, 1)
            optimizer.zero_grad()
            (loss := F.mse_loss(layer(x), teacher(x).detach())).backward()
            optimizer.step()
            schedule.step()
        return float(loss.detach())

    assert final_loss('CK') < final_loss(None) / 10


@pytest.mark.parametrize(
    ('layer', 'kind', 'r', 'shapes'),
    [
        (nn.Conv2d(3, 5, 3), 'CK', 4, [(12, 3, 2, 2), (5, 12, 2, 2), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, 3), 'CK', 8, [(12, 3, 2, 2), (5, 12, 2, 2), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, 3), 'CK', 3, [(3, 3, 1, 1), (5, 3, 3, 3), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, 3), 'CL', 4, [(3, 3, 1, 1), (5, 3, 3, 3), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, 1), 'CK', 4, [(3, 3, 1, 1), (5, 3, 1, 1), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, 7), 'CK', 4, [(12, 3, 2, 2), (5, 12, 6, 6), (5, 5, 1, 1)]),
        (nn.Conv2d(3, 5, (1, 7)), 'CK', 4, [(6, 3, 1, 2), (5, 6, 1, 6), (5, 5, 1, 1)]),
        (nn.Conv2d(6, 6, 3, groups=6), 'CK', 4, [(24, 1, 2, 2), (6, 4, 2, 2), (6, 1, 1, 1)]),
        (nn.Linear(3, 5), 'FC', 4, [(3, 3), (5, 3), (5, 5)]),
    ],
)
def test_chain_shapes(layer, kind, r, shapes):
    assert [tuple(factor.shape) for factor in factors(expand(layer, kind, r))] == shapes


def test_roots_of_a_wide_spectrum_keep_their_largest_directions_in_float32():
    """A round that aimed at the smallest eigenvalue would take the largest to nearly zero, where digits are lost."""
    turn = torch.linalg.qr(torch.randn(32, 32)).Q
    spectrum = torch.logspace(-6, 0, 32)
    root, _ = roots.inverse_root((turn @ spectrum.diag() @ turn.T)[None], order=2, smallest=1e-12, goal=0.99)
    reached = (turn.T @ root[0] @ turn).diagonal()[-8:] * spectrum[-8:].sqrt()
    assert reached.min() / reached.max() > 0.99
