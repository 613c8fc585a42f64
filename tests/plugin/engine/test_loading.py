"""``load_from`` and resume."""

import contextlib
import os
import pickle
from pathlib import Path

import pytest
import torch
from runs import CK, EMA, config, runner, started, train, weights
from torch.testing import assert_close

import expand_mm
from expand_mm import ExpandError
from expand_mm.plugin.checkpoint.merging import merge_file
from expand_mm.plugin.checkpoint.reading import allow_mmengine_types

PAPER = dict(CK, init='paper')
RELU = dict(CK, act_cfg=dict(type='ReLU'))
ADAMW = dict(_delete_=True, type='AdamW', lr=1e-3)


@pytest.fixture(scope='module')
def files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp('files')
    for name, setting in dict(plain=None, expanded=CK, paper=PAPER, nonlinear=RELU).items():
        train(config('segmentor', data, expand=setting), folder / name)
    found = {name: folder / name / 'iter_4.pth' for name in ('plain', 'expanded', 'paper', 'nonlinear')}
    found.update(merged=folder / 'expanded/final_merged.pth', bare=folder / 'bare.pth')
    state = weights(found['paper'])
    torch.save({key: value for key, value in state.items() if f'{key}_factor0' not in state}, found['bare'])
    return {name: str(path) for name, path in found.items()}


@pytest.mark.parametrize('source', ['plain', 'merged', 'expanded', 'paper', 'bare'])
@pytest.mark.parametrize('setting', [None, CK, PAPER, dict(PAPER, type='CL', r=2, include='*.decoder')])
def test_load_from_any_file_into_any_setting(source, setting, files, data, tmp_path):
    model = started(config('segmentor', data, expand=setting, load_from=files[source]), tmp_path)
    expected = weights(files['paper' if source == 'bare' else source])
    assert_close(dict(expand_mm.merge(model).state_dict()), {k: v for k, v in expected.items() if 'factor' not in k})
    assert 'do not match' not in next(tmp_path.glob('*/*.log')).read_text()


def test_factors_from_the_papers_init_load_through_their_product(data, tmp_path):
    train(config('segmentor', data, expand=dict(CK, init='paper')), tmp_path)
    from_factors, from_product = (
        started(config('segmentor', data, expand=CK, load_from=str(tmp_path / name)), tmp_path).state_dict()
        for name in ('iter_4.pth', 'final_merged.pth')
    )
    assert_close(from_factors, from_product)


@pytest.mark.parametrize('optimizer', [{}, ADAMW], ids=['SGD', 'AdamW'])
def test_resume_gives_the_weights_of_an_unbroken_run(optimizer, data, tmp_path):
    scheduler = [dict(type='MultiStepLR', milestones=[3], by_epoch=False)]
    settings = dict(expand=CK, custom_hooks=EMA, optim_wrapper__optimizer=optimizer, param_scheduler=scheduler)
    unbroken = train(config('segmentor', data, **settings), tmp_path / 'a')
    resumed = train(
        config('segmentor', data, resume=True, load_from=str(tmp_path / 'a/iter_2.pth'), **settings), tmp_path / 'b'
    )
    assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)
    assert_close(weights(tmp_path / 'b/final_merged.pth'), weights(tmp_path / 'a/final_merged.pth'), rtol=0, atol=0)
    losses = [each.message_hub.get_scalar('train/loss').data[0].tolist() for each in (resumed, unbroken)]
    assert losses[0] == losses[1]


@pytest.mark.parametrize('channels_last', [True, False])
def test_resume_in_the_other_layout_carries_the_optimizer_state_over(channels_last, data, tmp_path):
    fused = dict(fused=True) if torch.__version__ >= '2.4' else {}
    settings = dict(expand=CK, optim_wrapper__optimizer=dict(lr=1e-3, **fused))
    unbroken = train(config('segmentor', data, channels_last=not channels_last, **settings), tmp_path / 'a')
    settings.update(resume=True, load_from=str(tmp_path / 'a/iter_2.pth'))
    resumed = train(config('segmentor', data, channels_last=channels_last, **settings), tmp_path / 'b')
    assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=1e-3, atol=1e-5)
    state = resumed.optim_wrapper.optimizer.state
    assert all(each['momentum_buffer'].is_contiguous() for each in state.values())  # as the main factors are


def test_a_plain_run_resumes_on_any_torch(files, data, tmp_path):
    assert (
        train(config('segmentor', data, resume=True, load_from=files['plain'], train_cfg__max_iters=5), tmp_path).iter
        == 5
    )


@pytest.mark.parametrize(
    ('source', 'setting', 'message'),
    [
        (
            'expanded',
            dict(CK, r=8),
            'is CK r=4 init=preserve in the checkpoint, and CK r=8 init=preserve in the config',
        ),
        ('expanded', dict(type='CL'), 'is CK r=4 .* and CL r=4 '),
        ('expanded', dict(CK, init='paper'), 'init=preserve .* init=paper'),
        ('expanded', None, 'is CK r=4 .* and not expanded in the config'),
        ('plain', CK, 'is not expanded in the checkpoint, and CK r=4'),
        ('merged', CK, 'is merged in the checkpoint, and CK r=4'),
        ('nonlinear', CK, 'act_cfg=.* in the checkpoint'),
    ],
)
def test_resume_under_another_setting_names_the_layer_and_both(source, setting, message, files, data, tmp_path):
    with pytest.raises(ExpandError, match=f"layer 'backbone.encoder.0.0.convs.0.conv' .*{message}"):
        train(config('segmentor', data, expand=setting, resume=True, load_from=files[source]), tmp_path)


@pytest.mark.parametrize('kind', ['PolyLR', 'CosineAnnealingLR'])
def test_an_annealed_run_cannot_resume_for_longer(kind, data, tmp_path):
    cfg = config('segmentor', data, expand=CK, param_scheduler=[dict(type=kind, by_epoch=False)])
    train(cfg.copy(), tmp_path)
    cfg.merge_from_dict({'resume': True, 'train_cfg.max_iters': 8})
    with pytest.raises(ExpandError, match=f'cannot resume for longer.*{kind}.*load_from'):
        train(cfg, tmp_path)


@pytest.mark.parametrize('change', ['swapped', 'renamed'])
def test_other_class_names_are_never_matched_by_position_in_silence(change, files, data, tmp_path):
    content = torch.load(files['merged'], weights_only=True)
    road, sidewalk, *rest = content['meta']['dataset_meta']['classes']
    content['meta']['dataset_meta']['classes'] = [
        *([sidewalk, road] if change == 'swapped' else ['way', 'path']),
        *rest,
    ]
    torch.save(content, tmp_path / 'other.pth')
    cfg, words = config('segmentor', data, load_from=str(tmp_path / 'other.pth')), "and 'road' in the data"
    with pytest.raises(ExpandError, match=words) if change == 'swapped' else contextlib.nullcontext():
        runner(cfg.copy(), tmp_path / 'test').test()
    train(cfg, tmp_path / 'train')
    assert words in next(tmp_path.glob('train/*/*.log')).read_text()


def test_save_best_under_ema_holds_the_weights_that_scored(data, tmp_path):
    cfg = config('segmentor', data, expand=CK, custom_hooks=EMA, default_hooks__checkpoint__save_best='mIoU')
    best = train(cfg, tmp_path).message_hub.get_info('best_score')
    merge_file(next(tmp_path.glob('best_*.pth')), tmp_path / 'best.pth')
    assert runner(config('segmentor', data, load_from=str(tmp_path / 'best.pth')), tmp_path).test()['mIoU'] == best


def test_nonlinear_start_copies_the_factors_and_goes_on_linearly(files, data, tmp_path):
    cfg = config('segmentor', data, expand=PAPER, load_from=files['nonlinear'])
    saved = {key.replace('nonlinear', 'factor'): value for key, value in weights(files['nonlinear']).items()}
    assert_close(dict(started(cfg, tmp_path).state_dict()), saved, rtol=0, atol=0)
    train(config('segmentor', data, expand=CK, load_from=files['nonlinear']), tmp_path)
    assert list(weights(tmp_path / 'final_merged.pth')) == list(weights(files['plain']))


def test_nonlinear_checkpoint_never_passes_for_a_plain_one(files, data, tmp_path):
    assert 'backbone.encoder.0.0.convs.0.conv.weight' not in weights(files['nonlinear'])
    assert not list(Path(files['nonlinear']).parent.glob('final_merged*'))
    for setting in (None, CK):
        with pytest.raises(ExpandError, match='is nonlinear'):
            runner(config('segmentor', data, expand=setting, load_from=files['nonlinear']), tmp_path).test()
    assert 'mIoU' in runner(config('segmentor', data, expand=RELU, load_from=files['nonlinear']), tmp_path).test()


def test_pretrained_and_the_inference_api_follow_the_same_rule(files, data, tmp_path):
    from mmseg.apis import init_model

    key, init_cfg = 'backbone.encoder.1.1.convs.0.conv.weight', dict(type='Pretrained', checkpoint=files['bare'])
    cfg = config('segmentor', data, expand=CK, model__backbone__init_cfg=dict(init_cfg, prefix='backbone.'))
    assert_close(started(cfg, tmp_path).state_dict()[key], weights(files['paper'])[key])
    with pytest.raises(ExpandError, match='is nonlinear'):
        init_model(config('segmentor', data, expand=RELU), files['nonlinear'], device='cpu')


def test_training_checkpoint_opens_under_weights_only(files):
    assert torch.load(files['expanded'], weights_only=True)['meta']['expand_mm']['format'] == 4


class ReadsAnAttribute:
    def __reduce__(self):
        return getattr, (torch.Tensor, '__reduce_ex__')


@pytest.mark.skipif(torch.__version__ < '2.6', reason='older torch has no allow-list')
def test_allowing_mmengines_types_does_not_allow_getattr(tmp_path):
    torch.save(ReadsAnAttribute(), tmp_path / 'x.pth')
    before = set(torch.serialization.get_safe_globals())
    with allow_mmengine_types(), pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / 'x.pth')
    assert set(torch.serialization.get_safe_globals()) == before


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.skipif(torch.__version__ < '2.6', reason='MMEngine loads any pickle on older torch')
@pytest.mark.parametrize('way', ['load_from', 'Pretrained'])
def test_a_runner_runs_no_code_from_a_checkpoint(way, data, tmp_path):
    torch.save(dict(state_dict={}, meta=MakesAFolder(tmp_path / 'ran')), path := str(tmp_path / 'x.pth'))
    ways = dict(load_from=dict(load_from=path), Pretrained=dict(model__init_cfg=dict(type=way, checkpoint=path)))
    with pytest.raises(pickle.UnpicklingError):
        started(config('segmentor', data, expand=CK, **ways[way]), tmp_path)
    assert not (tmp_path / 'ran').exists()
