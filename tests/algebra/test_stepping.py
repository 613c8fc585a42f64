"""Fitted chains beside real optimizers: the model stays plain, and nothing is lost."""

import copy
import io
import pickle
from typing import Generic, TypeVar

import pytest
import torch
from chains import small_net
from runs import python
from torch import nn, optim
from torch.ao import quantization
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from expand_mm import expand, factors, merge
from expand_mm.algebra.compose import compose
from expand_mm.algebra.fitted import chains

EXACT = dict(rtol=0, atol=0)
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
DEVICES = ['cpu', pytest.param('cuda', marks=cuda)]


class Sign(optim.Optimizer):
    """Defined after the import. It views its gradients flat, and rebinds ``data``."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, dict(lr=lr))

    def step(self, closure=None):
        for group in self.param_groups:
            for p in group['params']:
                p.data = p.data - group['lr'] * p.grad.view(-1).sign().view(p.shape)


class Child(optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


def sgd(parameters, **options):
    return optim.SGD(parameters, 0.05, momentum=0.9, weight_decay=0.01, **options)


def loss_of(model, step=0):
    like = next(model.parameters())
    generator = torch.Generator().manual_seed(step)
    x = torch.randn(8, 3, 8, 8, generator=generator).to(like)
    return (model(x) - x.mean((2, 3))[:, [0, 1, 2, 0, 1]] * 4 - 1).square().mean()


def run(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        loss_of(model, step).backward()
        optimizer.step()
    return model


def fitted(kind='CK+FC', device='cpu'):
    torch.manual_seed(0)
    return expand(small_net().to(device), kind)


def has_fitted_frames(layer):
    first = factors(layer)[0].flatten(1)
    return not torch.allclose(first, first.diagonal().diag(), atol=1e-3)


def test_the_model_keeps_its_classes_parameters_keys_and_gradients():
    model = small_net()
    before = [type(m) for m in model], list(map(id, model.parameters())), list(model.state_dict())
    optimizer = sgd(model.parameters())
    places = [p.data_ptr() for p in expand(model).parameters()]
    shapes = []
    for register in (optimizer.register_step_pre_hook, optimizer.register_step_post_hook):
        register(lambda *_: shapes.append(model[0].weight.shape))
    run(model, optimizer, range(3))
    gradient = model[0].weight.grad.clone()
    optimizer.step()
    assert ([type(m) for m in model], list(map(id, model.parameters())), list(model.state_dict())) == before
    assert [p.data_ptr() for p in model.parameters()] == places
    assert torch.equal(model[0].weight.grad, gradient)
    assert shapes == [(8, 3, 5, 5)] * 8
    assert has_fitted_frames(model[0])


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize(
    'kind',
    [
        *['SGD', 'Adam', 'AdamW', 'Adamax', 'NAdam', 'RAdam', 'RMSprop', 'Adagrad', 'Adadelta', 'Rprop', 'ASGD'],
        Sign,
        Child,
    ],
)
def test_any_optimizer_learns_and_resumes_exactly(kind, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'enabled', False)  # Its sums have no fixed order.
    make = getattr(optim, kind) if isinstance(kind, str) else kind
    rate = 1.0 if kind == 'Adadelta' else 0.01
    model = fitted(device=device)
    first, optimizer = loss_of(model), make(model.parameters(), lr=rate)
    run(model, optimizer, range(21))
    torch.save([model.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    run(model, optimizer, range(21, 36))
    resumed = expand(small_net().to(device), 'CK+FC')
    again = make(resumed.parameters(), lr=rate)
    for part, state in zip((resumed, again), torch.load(io.BytesIO(file.getvalue()), weights_only=True)):
        part.load_state_dict(state)
    assert_close(run(resumed, again, range(21, 36)).state_dict(), model.state_dict(), **EXACT)
    assert loss_of(model) < first
    assert has_fitted_frames(model[0])


def test_later_bases_of_an_optimizer_still_hear_of_their_subclass():
    fitted()  # The optimizers are wrapped when a layer is first expanded.

    class Named:
        def __init_subclass__(cls, name):
            super().__init_subclass__()
            cls.name = name

    class Mine(optim.SGD, Named, Generic[TypeVar('T')], name='mine'):
        pass

    assert Mine[int].name == 'mine'
    assert optim.Optimizer.__init_subclass__.__module__.startswith('expand_mm')


def test_loading_earlier_state_into_a_running_optimizer_goes_back_to_it():
    model = fitted()
    optimizer = sgd(model.parameters())
    run(model, optimizer, range(3))
    saved = copy.deepcopy([model.state_dict(), optimizer.state_dict()])
    expected = copy.deepcopy(run(model, optimizer, range(3, 9)).state_dict())
    model.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])
    assert_close(run(model, optimizer, range(3, 9)).state_dict(), expected, **EXACT)


def test_a_closure_sees_the_weights_and_gives_the_same_steps():
    model, twin = fitted(), fitted()
    optimizer = sgd(model.parameters())
    for step in range(4):
        loss = optimizer.step(lambda n=step: (optimizer.zero_grad(), (out := loss_of(model, n)).backward(), out)[2])
    assert loss > 0
    assert_close(model.state_dict(), run(twin, sgd(twin.parameters()), range(4)).state_dict())


@pytest.mark.parametrize('kind', ['CK+FC', 'CL+FC'])
def test_an_optimizer_that_evaluates_many_times_a_step(kind):
    model = fitted(kind)
    optimizer, first = optim.LBFGS(model.parameters(), max_iter=5, line_search_fn='strong_wolfe'), loss_of(model)
    for _ in range(6):
        optimizer.step(lambda: (optimizer.zero_grad(), (loss := loss_of(model)).backward(), loss)[2])
    assert loss_of(model) < first / 10


@pytest.mark.parametrize('where', ['closure', 'update'])
def test_an_interrupted_step_leaves_the_model_and_the_optimizer_whole(where):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = fitted()
    optimizer, before = optim.Adam(model.parameters()), copy.deepcopy(list(model.parameters()))
    loss_of(model).backward()
    optimizer._init_group = interrupt
    with pytest.raises(KeyboardInterrupt):
        optimizer.step(interrupt if where == 'closure' else None)
    del optimizer._init_group
    assert_close(list(model.parameters()), before, **EXACT)
    optimizer.load_state_dict(optimizer.state_dict())
    assert has_fitted_frames(run(model, optimizer, range(3))[0])


def test_a_scheduler_that_is_older_than_the_import_and_torch_compile_do_not_bypass_the_chain():
    code = """
import torch
layer = torch.nn.Conv2d(2, 2, 3)
optimizers = [torch.optim.SGD(layer.parameters(), 0.1)]
scheduler = torch.optim.lr_scheduler.StepLR(optimizers[0], 1)
import expand_mm
torch.compile(lambda x: x + 1, backend='eager')(torch.ones(1))
expand_mm.expand(layer)(torch.randn(1, 2, 4, 4)).sum().backward()
for optimizer in [*optimizers, torch.optim.SGD(layer.parameters(), 0.1), torch.optim.Adam(layer.parameters())]:
    optimizer.step()
    print('expand_mm' in optimizer.state[layer.weight])
"""
    assert python('-c', code).stdout.split() == ['True'] * 3


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('kernel', ['foreach', 'fused'])
def test_kernels_layouts_and_devices_give_the_same_steps(kernel, device, layout):
    if kernel == 'fused' and device == 'cpu' and torch.__version__ < '2.4':
        pytest.skip('no fused kernel for a CPU')
    model, twin = fitted(device=device).double().to(memory_format=layout), fitted().double()
    for each, options in ((model, {kernel: True}), (twin, {})):
        run(each, optim.AdamW(each.parameters(), 0.01, eps=1e-4, **options), range(6))
    assert_close(model.cpu().state_dict(), twin.state_dict(), rtol=1e-4, atol=1e-6)


def test_layers_step_alike_in_one_stack_and_apart(monkeypatch):
    def trained():
        torch.manual_seed(0)
        model = nn.Sequential(*[nn.Conv2d(3, 3, 3, padding=1) for _ in range(3)], small_net()).double()
        return run(expand(model), sgd(model.parameters()), range(6)).state_dict()

    stacked = trained()
    monkeypatch.setattr(chains, 'STACK_NUMEL', 1)
    assert_close(trained(), stacked)


@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float64])
def test_other_dtypes_and_a_step_under_autocast(dtype):
    model = fitted().to(dtype)
    first = loss_of(model)
    assert loss_of(run(model, sgd(model.parameters()), range(20))) < first / 2
    model, twin = fitted(), fitted()
    for each in (model, twin):
        loss_of(each).backward()
        with torch.autocast('cpu', enabled=each is model):
            sgd(each.parameters()).step()
    assert_close(model.state_dict(), twin.state_dict(), **EXACT)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('fused', [False, True])
@pytest.mark.parametrize(('kind', 'options'), [(optim.AdamW, dict(eps=1e-3)), (optim.SGD, dict(momentum=0.9))])
def test_amp_scales_and_skipped_steps_leave_no_trace(kind, options, fused, device):
    if torch.__version__ < '2.4' and (device == 'cpu' or kind is optim.SGD):
        pytest.skip('no loss scaler for a CPU, and no fused SGD')
    model, twin = fitted(device=device), fitted(device=device)
    optimizer = kind(model.parameters(), 0.01, weight_decay=0.01, fused=fused, **options)
    scaler = torch.amp.GradScaler(device) if torch.__version__ >= '2.4' else torch.cuda.amp.GradScaler()
    for step in [0, 1, None, 2]:
        optimizer.zero_grad()
        scaler.scale(loss_of(model, step or 0)).backward()
        if step is None:
            model[3].weight.grad[0] = torch.inf
        scaler.step(optimizer)
        scaler.update()
    run(twin, kind(twin.parameters(), 0.01, weight_decay=0.01, **options), range(3))
    assert_close(list(model.parameters()), list(twin.parameters()), rtol=1e-2, atol=1e-3)


def test_a_step_that_a_fused_optimizer_is_told_to_skip_stays_out_of_the_statistics():
    model = fitted()
    run(model, optimizer := Sign(model.parameters(), lr=0), range(2))
    before = copy.deepcopy(optimizer.state[model[0].weight]['expand_mm'])
    optimizer.found_inf = torch.ones(())
    run(model, optimizer, [2])
    after = optimizer.state[model[0].weight]['expand_mm']
    for name in ('input_covariance', 'samples', 'mean', 'latest', 'peak', 'steps'):
        assert torch.equal(after[name], before[name])


def test_unused_layers_dead_channels_and_zero_weights():
    model = fitted()
    unused = expand(nn.Conv2d(8, 6, 1))  # It shares a stack with a layer that is used.
    with torch.no_grad():
        model[1].weight[:4], model[1].bias[:4] = 0, -1
        model[4].weight.zero_()
    kept, first = unused.weight.detach().clone(), loss_of(model)
    optimizer = optim.Adam([*unused.parameters(), *model.parameters()], 0.01)
    run(model, optimizer, range(40))
    assert torch.equal(unused.weight, kept)
    assert model[4].weight.norm() > 0.1
    assert loss_of(model) < first / 2
    optimizer.load_state_dict(optimizer.state_dict())
    unused(torch.randn(1, 8, 2, 2)).sum().backward()
    optimizer.step()
    assert 0 < (unused.weight - kept).abs().max() < 0.02


def test_writes_to_a_weight_hold():
    model = fitted()
    optimizer = optim.SGD(model.parameters(), 0.05)
    run(model, optimizer, range(9))
    model[0].weight.data[:4] = 0
    nn.init.constant_(model[3].weight, 0.5)
    model[4].weight.requires_grad_(False)
    frozen = model[4].weight.clone()
    assert_close(compose(factors(model[0])), model[0].weight)
    optimizer.param_groups[0]['lr'] = 1e-4
    run(model, optimizer, [9])
    assert model[0].weight[:4].norm() < model[0].weight[4:].norm() / 4
    assert (model[3].weight - 0.5).abs().max() < 0.1
    assert torch.equal(model[4].weight, frozen)


def replaced_weight(model):
    model[0].weight = nn.Parameter(model[0].weight.detach().clone())
    return model


def quantisation_aware(model):
    model.qconfig = quantization.get_default_qat_qconfig('qnnpack')
    return quantization.prepare_qat(model)


@pytest.mark.parametrize(
    'change', [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), replaced_weight, quantisation_aware]
)
def test_copied_and_converted_models_stay_expanded(change):
    model = change(fitted())
    run(model, optimizer := sgd(model.parameters()), range(2))
    assert optimizer.state[model[0].weight]['momentum_buffer'].shape == (8, 12, 4, 4)


def test_a_merged_model_trains_plain():
    model = merge(fitted())
    torch.manual_seed(0)
    plain = small_net()
    assert_close(*(run(each, sgd(each.parameters()), range(3)).state_dict() for each in (model, plain)), **EXACT)


def test_exports_are_the_plain_models():
    model, x = fitted().eval(), torch.randn(1, 3, 8, 8)
    for exported in (torch.jit.script(model), torch.jit.trace(model, x)):
        assert list(exported.state_dict()) == list(small_net().state_dict())
        assert_close(exported(x), model(x))


def test_no_step_reads_a_value_or_takes_float64():
    """Either would make a GPU wait, and Apple's has no float64."""
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            seen.update([function.overloadpacket.__name__, getattr(result, 'dtype', None)])
            return result

    model = fitted()
    optimizer = sgd(model.parameters())
    loss_of(model).backward()
    with Watch():
        for _ in range(2):
            optimizer.step()
    assert {'bmm', torch.float32} <= seen
    assert seen.isdisjoint({'_local_scalar_dense', 'nonzero', 'masked_select', 'nanmedian', torch.float64})


def test_a_sharded_optimizer_steps_and_resumes_as_its_inner_one(tmp_path):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    torch.distributed.init_process_group('gloo', f'file://{tmp_path}/store', rank=0, world_size=1)
    try:
        model, twin, options = fitted(), fitted(), dict(lr=0.05, momentum=0.9)
        first, second = (ZeroRedundancyOptimizer(model.parameters(), optim.SGD, **options) for _ in range(2))
        run(model, first, range(3))
        first.consolidate_state_dict()
        second.load_state_dict(first.state_dict())
        run(model, second, range(3, 6))
    finally:
        torch.distributed.destroy_process_group()
    assert_close(model.state_dict(), run(twin, optim.SGD(twin.parameters(), **options), range(6)).state_dict())


@cuda
def test_no_step_waits_for_the_gpu():
    model = fitted(device='cuda')
    run(model, optimizer := sgd(model.parameters()), range(70))
    torch.cuda.set_sync_debug_mode('error')
    try:
        for _ in range(20):
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert all(parameter.isfinite().all() for parameter in model.parameters())
