"""The fitted rule under set-ups that change how torch computes, loads or lays out."""

import copy
import os

import pytest
import torch
from chains import small_net
from torch import nn, optim
from torch.testing import assert_close

from expand_mm import expand
from expand_mm.algebra.fitted import rule


def started(dtype=torch.float32, layout=torch.contiguous_format):
    torch.manual_seed(0)
    model = expand(small_net().to(dtype, memory_format=layout), 'CK+FC')
    return model, optim.SGD(model.parameters(), 0.02, momentum=0.9, weight_decay=0.01)


def run(model, optimizer, steps):
    for step in steps:
        x = torch.randn(8, 3, 8, 8, generator=torch.Generator().manual_seed(step))
        optimizer.zero_grad()
        (model(x.to(model[0].weight.dtype)) - 1).square().mean().backward()
        optimizer.step()


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float32, torch.float64])
def test_a_model_of_any_type_resumes_exactly(dtype):
    unbroken, resumed = started(dtype), started(dtype)
    run(*unbroken, range(20))
    for source, target in zip(unbroken, resumed):
        target.load_state_dict(copy.deepcopy(source.state_dict()))
    for each in (unbroken, resumed):
        run(*each, range(20, 30))
    assert_close(resumed[0].state_dict(), unbroken[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
def test_entries_whose_gradient_is_masked_stay(layout):
    model, optimizer = started(layout=layout)
    pruned, frozen = model[0].weight, model[4].weight
    masks = {weight: torch.rand_like(weight) > 0.5 for weight in (pruned, frozen)}
    pruned.data *= masks[pruned]
    before = {weight: weight.detach().clone() for weight in masks}
    for weight, mask in masks.items():
        weight.register_hook(mask.mul)
    run(model, optimizer, range(20))
    for weight, mask in masks.items():
        assert torch.equal(weight != before[weight], mask)


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
def test_main_factors_and_their_gradients_share_every_stride(layout):
    """On torch 2.1, CUDA's fused Adam compares even those of axes of length one."""
    seen = []

    class Probe(optim.Optimizer):
        def step(self):
            seen.extend((p.stride(), p.grad.stride()) for p in self.param_groups[0]['params'])

    shapes = [(3, 16, 3), (16, 128, 1), (128, 8, 1), (8, 1, 3), (1, 1, 1)]
    model = expand(nn.Sequential(*(nn.Conv2d(*shape) for shape in shapes))).to(memory_format=layout)
    model(torch.randn(2, 3, 9, 9)).sum().backward()
    Probe(model.parameters(), dict(lr=0.1)).step()
    assert len(seen) == 10
    assert all(own == of_gradient for own, of_gradient in seen)


def test_a_layout_that_changes_between_steps_changes_no_step():
    model, twin = started(torch.float64), started(torch.float64)
    run(*twin, range(6))
    run(*model, range(3))
    model[0].to(memory_format=torch.channels_last)
    run(*model, range(3, 6))
    assert_close(model[0].state_dict(), twin[0].state_dict())


@pytest.mark.parametrize('precision', ['high', 'medium'])
def test_frames_are_fitted_in_full_precision_and_the_runs_own_comes_back(precision, monkeypatch):
    seen, root = set(), rule.inverse_root

    def watched(*arguments, **options):
        seen.add((torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32))
        return root(*arguments, **options)

    monkeypatch.setattr(rule, 'inverse_root', watched)
    torch.set_float32_matmul_precision(precision)
    try:
        run(*started(), range(2))
        assert torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision('highest')
    assert seen == {('highest', False)}


@pytest.mark.skipif(not hasattr(torch.backends, 'fp32_precision'), reason='from torch 2.9')
def test_a_backends_own_precision_is_raised_and_comes_back(monkeypatch):
    seen, root, backend = set(), rule.inverse_root, torch.backends.cuda.matmul
    monkeypatch.setattr(rule, 'inverse_root', lambda *a, **k: (seen.add(backend.fp32_precision), root(*a, **k))[1])
    before, backend.fp32_precision = backend.fp32_precision, 'tf32'
    try:
        run(*started(), range(2))
        assert (seen, backend.fp32_precision) == ({'ieee'}, 'tf32')
    finally:
        backend.fp32_precision = before


@pytest.mark.parametrize(('own', 'expected'), [({}, ':4096:8'), ({'CUBLAS_WORKSPACE_CONFIG': ':16:8'}, ':16:8')])
def test_deterministic_mode_gets_the_variable_that_cublas_needs(own, expected, monkeypatch):
    monkeypatch.setattr(os, 'environ', dict(own))
    early = started()
    assert os.environ == own
    torch.use_deterministic_algorithms(True)
    try:
        run(*early, range(2))
        assert os.environ['CUBLAS_WORKSPACE_CONFIG'] == expected
        monkeypatch.setattr(os, 'environ', dict(own))
        started()
        assert os.environ['CUBLAS_WORKSPACE_CONFIG'] == expected
    finally:
        torch.use_deterministic_algorithms(False)
