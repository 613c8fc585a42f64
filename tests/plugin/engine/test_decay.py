"""A Runner finds the length of an epoch, and adds decay only to a run from scratch."""

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import MODELS
from mmengine.structures import BaseDataElement
from runs import CK, config, runner, train, weights
from torch.testing import assert_close

from expand_mm.algebra.fitted import marks
from expand_mm.plugin.engine.decay import FROM_SCRATCH
from expand_mm.plugin.engine.epochs import distinct_images, share_shown

# The 8 training scenes of 128x64 are two batches, and so this is 1,000 steps.
LONG = dict(CK, decay_epochs=500)


def time_constants(done):
    return {bound.wanted for bound in marks.bounds(list(done.model.parameters())).values()}


def log_of(folder):
    return next(folder.glob('*/*.log')).read_text()


def wrapped(cfg, **wrapper):
    cfg.train_dataloader.dataset = dict(wrapper, dataset=cfg.train_dataloader.dataset)


def cropped(cfg, *steps):
    pipeline = cfg.train_dataloader.dataset.pipeline
    cfg.train_dataloader.dataset.pipeline = [*pipeline[:2], *steps, dict(type='RandomCrop', crop_size=32), pipeline[2]]


def by_epoch(cfg):
    cfg.train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=1, val_interval=9)
    cfg.train_dataloader.sampler = dict(type='DefaultSampler')


def accumulated(cfg):
    cfg.train_dataloader.batch_size = 2
    cfg.optim_wrapper.accumulative_counts = 2


@pytest.mark.parametrize(
    ('change', 'steps'),
    [
        (lambda cfg: None, 1000),
        (by_epoch, 1000),
        (accumulated, 1000),
        (lambda cfg: wrapped(cfg, type='RepeatDataset', times=5), 1000),
        (lambda cfg: cfg.train_dataloader.update(batch_size=2, num_workers=1), 2000),
        (cropped, 8000),
        (lambda cfg: cropped(cfg, dict(type='Resize', scale=(64, 32))), 2000),
    ],
    ids=['iterations', 'epochs', 'accumulation', 'repeats', 'workers', 'crops', 'scaled crops'],
)
def test_an_epoch_is_one_pass_over_the_pixels(change, steps, data, tmp_path):
    change(cfg := config('segmentor', data, expand=LONG, train_cfg__max_iters=2, train_cfg__val_begin=99))
    assert time_constants(train(cfg, tmp_path)) == {steps}
    assert f'time constant of {steps:,} steps' in log_of(tmp_path)


def test_a_batch_sampler_gives_the_batch_size(data, tmp_path):
    sampler = dict(type='AspectRatioBatchSampler')
    cfg = config('detector', data, expand=LONG, train_dataloader=dict(batch_size=8, batch_sampler=sampler))
    assert time_constants(train(cfg, tmp_path)) == {1000}


def test_wrappers_add_no_images_and_a_subset_has_fewer():
    class Repeat(list):
        dataset = range(10)

    subset = torch.utils.data.Subset(range(10), [1, 2, 3])
    assert distinct_images(torch.utils.data.ConcatDataset([Repeat(range(30)), subset, range(5)])) == 18


@pytest.mark.parametrize(
    ('shapes', 'share'),
    [
        (dict(ori_shape=(100, 200), img_shape=(50, 50)), 1 / 8),
        (dict(ori_shape=(100, 200), img_shape=(50, 100), scale_factor=(1.0, 0.5)), 1 / 2),
        (dict(ori_shape=(100, 200), img_shape=(128, 128, 3), scale_factor=0.5), 1),
        (dict(ori_shape=(100, 200), img_shape=(128, 100)), 1 / 2),
        ({}, 1),
    ],
)
def test_padding_and_scaling_show_no_more_of_an_image(shapes, share):
    assert share_shown(dict(data_samples=BaseDataElement(metainfo=shapes))) == pytest.approx(share)


@pytest.mark.parametrize(
    ('average', 'steps'),
    [
        (dict(momentum=0.001), 1000),
        (dict(momentum=0.001, interval=2), 2000),
        (dict(momentum=1e-6), 5000),
        (dict(ema_type='mmdet.ExpMomentumEMA', momentum=1e-4), 12.2),
        (dict(ema_type='MomentumAnnealingEMA', momentum=1e-4, gamma=10), 501),
    ],
)
def test_weights_remember_for_as_long_as_their_average_does(average, steps, data, tmp_path):
    class Stop(Hook):
        def before_train_epoch(self, runner):
            raise StopIteration

    cfg = config('segmentor', data, expand=CK, train_cfg__max_iters=5000, custom_hooks=[dict(average, type='EMAHook')])
    (built := runner(cfg, tmp_path)).register_hook(Stop())
    with pytest.raises(StopIteration):
        built.train()
    assert [*time_constants(built)] == pytest.approx([max(steps, 200)])


def test_each_part_has_its_own_setting(data, tmp_path):
    done = train(config('segmentor', data, expand=CK, model__backbone__expand=dict(decay_epochs=None)), tmp_path)
    assert marks.bounds(list(done.model.parameters())) == {done.model.decode_head.conv_seg.weight: (200, 200)}
    assert "the optimizer's own, since decay_epochs is None" in log_of(tmp_path)


@pytest.fixture(scope='module')
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp('trained')
    train(config('segmentor', data, expand=None), folder)
    return str(folder / 'final_merged.pth')


@MODELS.register_module(force=True)
def LoadsInItsConstructor(source, **backbone):
    built = MODELS.build(dict(backbone, type='mmseg.UNet'))
    built.load_state_dict({key.removeprefix('backbone.'): value for key, value in weights(source).items()}, False)
    return built


@pytest.mark.parametrize('way', ['load_from', 'init_cfg', 'constructor'])
def test_loaded_weights_get_no_decay_unless_it_is_asked_for(way, trained, data, tmp_path):
    loads = dict(
        load_from=dict(load_from=trained),
        init_cfg=dict(model__backbone__init_cfg=dict(type='Pretrained', checkpoint=trained, prefix='backbone.')),
        constructor=dict(model__backbone__type='LoadsInItsConstructor', model__backbone__source=trained),
    )[way]
    assert not time_constants(train(config('segmentor', data, expand=CK, **loads), tmp_path / 'auto'))
    assert 'from loaded weights' in log_of(tmp_path / 'auto')
    assert time_constants(train(config('segmentor', data, expand=LONG, **loads), tmp_path / 'asked')) == {1000}


@pytest.mark.parametrize('start', ['scratch', 'loaded weights', 'a release without the decay'])
def test_a_resumed_run_equals_the_unbroken_one(start, trained, data, tmp_path):
    first = {'scratch': {}, 'loaded weights': dict(load_from=trained)}.get(start, dict(expand__decay_epochs=None))
    whole = train(config('segmentor', data, expand=dict(CK), **first), tmp_path / 'whole')
    checkpoint = torch.load(path := tmp_path / 'whole/iter_2.pth')
    if start == 'a release without the decay':
        for part in ('runtime_info', 'resumed_keys'):
            del checkpoint['message_hub'][part][FROM_SCRATCH]
        torch.save(checkpoint, path)
    resumed = train(config('segmentor', data, expand=CK, load_from=str(path), resume=True), tmp_path / 'resumed')
    assert time_constants(resumed) == ({200} if start == 'scratch' else set())
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
