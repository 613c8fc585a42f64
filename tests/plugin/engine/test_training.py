"""Expanded configs under the standard Runner."""

import copy

import mmcv
import pytest
import torch
from mmengine.config import Config
from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS, OPTIM_WRAPPER_CONSTRUCTORS, init_default_scope
from runs import CK, EMA, config, runner, started, train, weights
from torch import nn
from torch.testing import assert_close

import expand_mm
from expand_mm import ExpandError, ExpandHook
from expand_mm.algebra.model import expansions
from expand_mm.studies.sweep.checks import build
from expand_mm.studies.sweep.stock_models import random_batch

TASKS = ['detector', 'segmentor']


def merged_state(model):
    return expand_mm.merge(copy.deepcopy(model)).state_dict()


def schemes(model):
    return {name: each.setting.split(' init')[0] for name, each in expansions(model).items()}


@pytest.mark.parametrize('task', TASKS)
@pytest.mark.parametrize('setting', [CK, dict(type='CL', r=2, min_kernel=1)])
def test_run_starts_from_the_plain_runs_weights_and_random_stream(task, setting, data, tmp_path):
    plain, stream = started(config(task, data), tmp_path).state_dict(), torch.get_rng_state()
    model = started(config(task, data, expand=setting), tmp_path)
    assert torch.equal(torch.get_rng_state(), stream)
    assert expansions(model)
    assert_close(merged_state(model), plain)


def test_log_opens_with_the_plan_and_training_ends_with_a_merged_model(data, tmp_path):
    done = train(config('detector', data, expand=CK, custom_hooks=EMA), tmp_path)
    log = next(tmp_path.glob('*/*.log')).read_text()
    assert log.index('backbone.conv1 ') < log.index('12 layers expanded') < log.index('Epoch(')
    assert [type(hook).__name__ for hook in done.hooks if 'E' in type(hook).__name__] == ['EMAHook', 'ExpandHook']
    average = next(hook for hook in done.hooks if hasattr(hook, 'ema_model')).ema_model.module
    final = weights(tmp_path / 'final_merged.pth')
    assert_close(final, dict(merged_state(average)), check_stride=False)
    assert not torch.allclose(final['backbone.conv1.weight'], done.model.backbone.conv1.weight)


@pytest.mark.parametrize('scheme', ['CK', 'CL'])
def test_clip_grad_sees_the_plain_runs_norm(scheme, data, tmp_path):
    recipe = dict(optim_wrapper__clip_grad=dict(max_norm=0.1), optim_wrapper__accumulative_counts=2)
    norms = []
    for setting in (None, dict(type=scheme)):
        done = train(config('segmentor', data, expand=setting, train_cfg__max_iters=2, **recipe), tmp_path)
        norms.append(done.message_hub.get_scalar('train/grad_norm').current())
    assert norms[0] > 0.1
    assert norms[1] == pytest.approx(norms[0], rel=1e-3)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module(force=True)
def ByModule(optim_wrapper_cfg, paramwise_cfg=None):
    def build(model):
        found = [getattr(layer, name, None) for layer in model.modules() for name in ('weight', 'bias')]
        return OptimWrapper(torch.optim.SGD([p for p in found if isinstance(p, nn.Parameter)], lr=0.05, momentum=0.9))

    return build


def test_an_optimizer_built_from_each_modules_weight_trains_the_chains_or_is_refused(data, tmp_path):
    done = train(config('segmentor', data, expand=CK, optim_wrapper__constructor='ByModule'), tmp_path / 'a')
    state = done.optim_wrapper.optimizer.state[done.model.backbone.encoder[0][0].convs[0].conv.weight]
    assert state['momentum_buffer'].shape == (8, 12, 2, 2)
    with pytest.raises(ExpandError, match='no torch optimizer holds'):
        train(config('segmentor', data, expand=dict(init='paper'), optim_wrapper__constructor='ByModule'), tmp_path)


def test_a_published_file_is_plain_or_refused(data, tmp_path):
    keys = dict(default_hooks__checkpoint__published_keys=['meta', 'state_dict'])
    train(config('segmentor', data, expand=CK, **keys), tmp_path)
    assert_close(weights(next(tmp_path.glob('iter_4-*.pth'))), weights(tmp_path / 'final_merged.pth'))
    with pytest.raises(ExpandError, match='published_keys'):
        train(config('segmentor', data, expand=dict(init='paper'), **keys), tmp_path / 'paper')


@pytest.mark.parametrize('task', TASKS)
def test_cached_images_give_the_same_run_and_are_read_once(task, data, tmp_path, monkeypatch):
    reads, decode = [], mmcv.imfrombytes
    monkeypatch.setattr(mmcv, 'imfrombytes', lambda *args, **kwargs: reads.append(1) or decode(*args, **kwargs))
    longer = dict(train_cfg__max_epochs=2) if task == 'detector' else {}
    states, counts = [], []
    for cache in (False, True):
        states.append(train(config(task, data, cache_images=cache, **longer), tmp_path).model.state_dict())
        counts.append(len(reads))
        reads.clear()
    assert_close(*states, rtol=0, atol=0)
    assert counts[0] - counts[1] == 16  # one pass over 16 images, or over 8 and their masks


def test_listed_hook_is_not_added_twice(data, tmp_path):
    done = train(
        config('segmentor', data, expand=CK, custom_hooks=[dict(type='ExpandHook', merge_at_end=False)]), tmp_path
    )
    assert sum(isinstance(hook, ExpandHook) for hook in done.hooks) == 1
    assert not (tmp_path / 'final_merged.pth').exists()


def test_the_nearest_key_wins(data, tmp_path):
    part = dict(type='CL', r=2, exclude=['layer2', 'backbone.layer1.1'])
    found = schemes(runner(config('detector', data, expand=CK, model__backbone__expand=part), tmp_path).model)
    assert found == {
        'backbone.conv1': 'CL r=2',
        'backbone.layer1.0.conv1': 'CL r=2',
        'backbone.layer1.0.conv2': 'CL r=2',
        'bbox_head.convs_bridge.0.conv': 'CK r=4',
        'bbox_head.convs_pred.0': 'CL r=4',
    }
    found = schemes(runner(config('detector', data, expand=CK, model__backbone__expand=None), tmp_path).model)
    assert list(found) == ['bbox_head.convs_bridge.0.conv', 'bbox_head.convs_pred.0']
    assert not schemes(runner(config('detector', data, expand=None, model__backbone__expand=None), tmp_path).model)


def test_key_on_a_part_in_a_list(data, tmp_path):
    head = dict(type='FCNHead', in_channels=8, channels=8, num_convs=1, concat_input=False, num_classes=19)
    cfg = config('segmentor', data, model__auxiliary_head=[head, dict(head, expand=CK)])
    assert list(schemes(runner(cfg, tmp_path).model)) == [
        'auxiliary_head.1.conv_seg',
        'auxiliary_head.1.convs.0.conv',
    ]


@MODELS.register_module(force=True)
class NeckWithItsOwnExpand(nn.Module):
    def __init__(self, expand):
        super().__init__()
        self.rate = expand


def test_a_class_keeps_an_argument_that_is_called_expand(data, tmp_path):
    cfg = config('detector', data, model__neck=dict(type='NeckWithItsOwnExpand', expand=2))
    assert runner(cfg, tmp_path).model.neck.rate == 2


@pytest.mark.parametrize(
    ('overrides', 'message'),
    [
        (dict(expand=dict(type='CK', rate=4)), 'expand.rate is not an option'),
        (dict(expand='CK'), 'expand must be a dict'),
        (dict(expand=dict(type='FC')), 'expand: nothing to expand'),
        (dict(model__backbone__expand=dict(type='XL')), 'model.backbone.expand.type'),
        (dict(model__backbone__expand=True), 'model.backbone.expand must be a dict'),
        (dict(model__backbone__expand=dict(include='bbox_head.*')), 'model.backbone.expand.include'),
        (dict(model__test_cfg__expand=CK), "model.test_cfg.expand: the model has no module 'test_cfg'"),
        (dict(channels_last='yes'), 'channels_last must be True or False'),
        (dict(precision_recall=dict(score=0.3)), "precision_recall.score is not an option. Did you mean 'score_thr'"),
        (dict(precision_recall=dict(score_thr=50)), 'precision_recall.score_thr must be'),
    ],
)
def test_bad_setting_stops_the_run_before_any_data_loads(overrides, message, tmp_path):
    with pytest.raises(ExpandError, match=message):
        train(config('detector', tmp_path / 'no data', **overrides), tmp_path)


@pytest.mark.parametrize('init', ['preserve', 'paper'])
def test_pretrained_backbone_survives(init, data, tmp_path):
    source = train(config('detector', data), tmp_path / 'plain').model.backbone
    init_cfg = dict(type='Pretrained', checkpoint=str(tmp_path / 'plain/epoch_1.pth'), prefix='backbone.')
    model = started(config('detector', data, expand=dict(CK, init=init), model__backbone__init_cfg=init_cfg), tmp_path)
    assert_close(merged_state(model.backbone), source.state_dict())


def test_paper_init_and_its_control_start_from_the_same_product(data, tmp_path):
    paper = dict(CK, r=0.5, init='paper')
    chain = started(config('segmentor', data, expand=paper), tmp_path)
    control = started(config('segmentor', data, expand=dict(paper, merge_at_start=True)), tmp_path)
    assert not expansions(control)
    assert_close(control.state_dict(), merged_state(chain))
    key = 'backbone.encoder.0.0.convs.0.conv.weight'
    assert not torch.allclose(control.state_dict()[key], started(config('segmentor', data), tmp_path).state_dict()[key])


def test_stages_frozen_only_in_train_mode_are_skipped():
    init_default_scope('mmdet')
    layers = expansions(build(dict(type='MobileNetV2', widen_factor=0.25, frozen_stages=2), CK))
    assert min(name.split('.')[0] for name in layers if name.startswith('layer')) == 'layer3'


def test_wrapper_builds_the_model_itself_with_or_without_a_runner(data, tmp_path):
    cfg = config('detector', data)
    init_default_scope('mmdet')
    wrapped = dict(type='ExpandWrapper', model=cfg.model, expand=CK)
    assert_close(merged_state(build(wrapped)), build(cfg.model).state_dict())
    cfg.model = wrapped
    assert len(expansions(train(cfg, tmp_path).model)) == 12
    assert Config.fromfile(tmp_path / 'final_merged.py').model.type == 'SingleStageDetector'


def test_paramwise_rules_reach_the_factors(data, tmp_path):
    rules = dict(bias_decay_mult=0, dwconv_decay_mult=0.5, custom_keys={'backbone.conv1.weight': dict(lr_mult=0.1)})
    cfg = config('detector', data, expand=dict(CK, init='paper'), optim_wrapper__paramwise_cfg=rules)
    depthwise = dict(type='ConvModule', in_channels=4, out_channels=4, kernel_size=3, groups=4)
    cfg.model.neck = depthwise
    built = runner(cfg, tmp_path)
    groups = {
        group['params'][0]: group for group in built.build_optim_wrapper(cfg.optim_wrapper).optimizer.param_groups
    }
    model, base = built.model, cfg.optim_wrapper.optimizer
    assert {groups[factor]['lr'] for factor in expand_mm.factors(model.backbone.conv1)} == {base.lr * 0.1}
    assert {groups[factor]['weight_decay'] for factor in expand_mm.factors(model.neck.conv)} == {base.weight_decay / 2}
    assert groups[model.bbox_head.convs_pred[0].bias]['weight_decay'] == 0


def test_accumulating_two_half_batches_equals_one_batch(data, tmp_path):
    common = dict(expand=CK, model__backbone__norm_eval=True, train_dataloader__sampler__shuffle=False)
    common.update(model__backbone__act_cfg=dict(type='GELU'))  # Rounding can tip a ReLU, and wake a dead channel.
    whole = train(config('segmentor', data, train_cfg__max_iters=2, **common), tmp_path / 'whole')
    halves = dict(train_dataloader__batch_size=2, optim_wrapper__accumulative_counts=2)
    split = train(config('segmentor', data, **halves, **common), tmp_path / 'split')
    assert_close(split.model.state_dict(), whole.model.state_dict(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    'overrides',
    [
        dict(model__backbone__with_cp=True),
        dict(efficient_conv_bn_eval=['backbone']),
        dict(channels_last=False),
    ],
    ids=lambda overrides: next(iter(overrides)),
)
def test_ways_to_run_train_the_same_factors(overrides, data, tmp_path):
    common = dict(
        expand=CK, model__backbone__norm_eval=True, train_dataloader__batch_size=8, optim_wrapper__optimizer__lr=1e-4
    )
    usual = train(config('detector', data, **common), tmp_path / 'usual').model
    other = train(config('detector', data, **common, **overrides), tmp_path / 'other').model
    assert_close(dict(other.named_parameters()), dict(usual.named_parameters()), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize('init', ['preserve', 'paper'])
def test_compiled_model_trains_the_same_factors(init, data, tmp_path):
    """The backbone is compiled by hand: on torch 2.1, the ``compile`` key fails in MMEngine's own preprocessor."""
    usual = train(config('segmentor', data, expand=dict(CK, init=init)), tmp_path / 'usual').model
    built = runner(config('segmentor', data, expand=dict(CK, init=init)), tmp_path / 'compiled')
    block = built.model.backbone.encoder[0][0]
    assert any('factor' in key for key in block.state_dict()) == (init == 'paper')
    block.forward = torch.compile(block.forward, backend='aot_eager', fullgraph=True)
    assert_close(built.train().state_dict(), usual.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(torch.__version__ < '2.2', reason="torch 2.1 cannot compile MMEngine's preprocessor")
def test_compile_key(data, tmp_path):
    common = dict(expand=CK, train_cfg__max_iters=2)
    usual = train(config('segmentor', data, **common), tmp_path / 'usual').model
    compiled = train(config('segmentor', data, compile=dict(backend='eager'), **common), tmp_path / 'compiled').model
    assert_close(compiled.state_dict(), usual.state_dict(), rtol=1e-3, atol=1e-4)


def test_step_under_autocast(data, tmp_path):
    cfg = config('segmentor', data, expand=CK, model__data_preprocessor__size=(128, 128))
    built = runner(cfg, tmp_path)
    before = copy.deepcopy(built.model.state_dict())
    with torch.autocast('cpu', dtype=torch.bfloat16):
        losses = built.model.train_step(random_batch('mmseg'), built.build_optim_wrapper(cfg.optim_wrapper))
    assert losses['loss'].isfinite()
    assert not any(torch.equal(before[key], value) for key, value in built.model.named_parameters() if value.ndim > 1)


def test_syncbn_conversion_keeps_the_factors(data, tmp_path):
    model = started(config('segmentor', data, expand=dict(CK, init='paper')), tmp_path)
    before = {name: expand_mm.factors(model.get_submodule(name)) for name in expansions(model)}
    for convert, kind in ((convert_sync_batchnorm, nn.SyncBatchNorm), (revert_sync_batchnorm, nn.Module)):
        model = convert(model)
        assert isinstance(model.backbone.encoder[0][0].convs[0].bn, kind)
        for name, factors in before.items():
            assert all(a is b for a, b in zip(expand_mm.factors(model.get_submodule(name)), factors, strict=True))


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
def test_amp_optim_wrapper_on_a_gpu(data, tmp_path):
    train(config('segmentor', data, expand=CK, optim_wrapper__type='AmpOptimWrapper'), tmp_path)
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / 'final_merged.pth').values())
