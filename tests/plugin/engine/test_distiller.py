import copy

import pytest
import torch
from mmengine.config import Config
from runs import CK, EMA, config, runner, started, train, weights, write
from torch.testing import assert_close

from expand_mm import ExpandError
from expand_mm.plugin.distillation.distiller import steer, teacher_of
from expand_mm.plugin.distillation.losses import LOSSES
from expand_mm.studies.sweep.stock_models import random_batch

WIDER = dict(
    detector=dict(model__backbone__base_channels=24, model__bbox_head__in_channels=[48]),
    segmentor=dict(
        model__backbone__base_channels=12, model__decode_head__in_channels=12, model__decode_head__channels=12
    ),
)
CASES = [('segmentor', None), ('segmentor', 'soft_label'), ('detector', None), ('detector', 'logit')]


@pytest.fixture(scope='module')
def teachers(data, tmp_path_factory):
    found = {}
    for task, wider in WIDER.items():
        folder = tmp_path_factory.mktemp(task)
        cfg = config(task, data, expand=CK, **wider)
        train(cfg, folder)
        checkpoint = (folder / 'last_checkpoint').read_text()
        found[task] = dict(teacher_config=str(write(cfg, folder / 'teacher.py')), teacher_checkpoint=checkpoint)
    return found


def distilled(cfg, teacher, **options):
    cfg.model = dict(type='Distiller', student=cfg.model, **{**teacher, **options})
    return cfg


@pytest.mark.parametrize(('task', 'loss'), CASES)
@pytest.mark.parametrize('setting', [None, CK])
def test_student_learns_from_a_frozen_teacher_and_merges_plain(task, loss, setting, teachers, data, tmp_path):
    alone = train(config(task, data, expand=setting), tmp_path / 'alone').model
    built = runner(distilled(config(task, data, expand=setting, custom_hooks=EMA), teachers[task], loss=loss), tmp_path)
    teacher = teacher_of(built.model)
    before = copy.deepcopy(teacher.state_dict())
    built.train()
    assert built.message_hub.get_scalar('train/loss_distill').min() > 0
    assert_close(teacher.state_dict(), before, rtol=0, atol=0)
    assert not any(module.training for module in teacher.modules())
    assert list(built.model.state_dict()) == list(alone.state_dict())
    assert not torch.equal(next(built.model.parameters()), next(alone.parameters()))
    plain = config(task, data)
    assert Config.fromfile(tmp_path / 'final_merged.py').model == plain.model
    runner(plain, tmp_path).model.load_state_dict(weights(tmp_path / 'final_merged.pth'))


def test_with_no_weight_the_run_is_the_undistilled_one(teachers, data, tmp_path):
    alone = train(config('segmentor', data), tmp_path / 'a').model
    taught = train(distilled(config('segmentor', data), teachers['segmentor'], weight=0), tmp_path / 'b').model
    assert_close(taught.state_dict(), alone.state_dict())


@pytest.mark.parametrize(('task', 'loss'), CASES)
def test_a_student_that_equals_its_teacher_has_no_loss(task, loss, teachers, data, tmp_path):
    cfg = config(task, data, load_from=teachers[task]['teacher_checkpoint'], **WIDER[task])
    model = started(distilled(cfg, teachers[task], loss=loss), tmp_path).eval()
    batch = model.data_preprocessor(random_batch(cfg.default_scope), True)
    assert abs(model(**batch, mode='loss')['loss_distill']) < (1e-5 if loss else 0.01)


def test_unfit_teachers_are_errors(teachers, data, tmp_path):
    good = teachers['segmentor']
    narrow = str(write(config('segmentor', data), tmp_path / 'narrow.py'))
    for overrides, options, message in [
        ({}, dict(teacher_config=narrow), 'iter_4.pth does not fit the model of .*narrow.py'),
        ({}, dict(teacher_checkpoint='missing.pth'), 'missing.pth: No such file'),
        ({}, dict(loss='logit'), 'needs a dense detector'),
        ({}, dict(temperature=0), 'temperature'),
        (dict(model__data_preprocessor__std=[1, 1, 1]), {}, 'differ in std'),
        (dict(model__decode_head__num_classes=20), dict(loss='soft_label'), 'same classes'),
    ]:
        with pytest.raises(ExpandError, match=message):
            train(distilled(config('segmentor', data, **overrides), good, **options), tmp_path)


@pytest.mark.parametrize('scale', [1e-6, 1, 1e6])
@pytest.mark.parametrize('weight', [0, 1, 3])
def test_the_teacher_turns_a_gradient_by_its_weight_and_leaves_its_length(scale, weight):
    own, pull = torch.tensor([2.0 * scale, 0]), torch.tensor([0, 5.0])
    assert_close(steer(own, pull, weight) / scale, 2 * torch.tensor([1.0, weight]) / (1 + weight**2) ** 0.5)
    assert_close(steer(own, 0 * pull, weight), own)
    assert not steer(0 * own, pull, weight).any()
    assert not steer(own / 0, pull, weight).isfinite().all()  # AMP must still see its overflow.


def test_features_match_through_any_1x1_conv_and_at_the_nearest_size():
    ours = [torch.randn(4, 6, size, size) for size in (16, 4)]
    theirs = [torch.randn(4, 3, 64, 64), *(torch.nn.Conv2d(6, 9, 1)(each) for each in reversed(ours))]
    assert LOSSES['feature'].compare(ours, theirs, 1) < 1e-3
    assert LOSSES['feature'].compare(ours, [torch.randn_like(each) for each in theirs], 1) > 0.8


def test_a_large_task_loss_does_not_drown_the_teacher(teachers, data, tmp_path):
    def direction(loss_weight, weight):
        head = dict(model__decode_head__loss_decode=dict(type='CrossEntropyLoss', loss_weight=loss_weight))
        model = started(distilled(config('segmentor', data, **head), teachers['segmentor'], weight=weight), tmp_path)
        losses = model(**model.data_preprocessor(random_batch('mmseg'), True), mode='loss')
        model.parse_losses(losses)[0].backward()
        return torch.nn.functional.normalize(next(model.parameters()).grad.flatten(), dim=0)

    assert direction(1, 1) @ direction(1000, 1) > 0.999 > direction(1, 1) @ direction(1, 0)
