"""Starting from a pretrained backbone, or from an earlier model."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from folders import MASK, first_mask, init, mask_folder, paths, photo, put, sides, voc_folder, xml
from PIL import Image
from runs import cli, started, weights

from expand_mm import ExpandError

NAME = 'mobilenetv4_conv_small'


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize('make', [voc_folder, mask_folder])
@pytest.mark.parametrize('file', ['model.safetensors', 'model.bin'])
def test_a_file_of_weights_starts_the_backbone_and_is_then_not_needed(file, make, tmp_path):
    state = timm.create_model(NAME).state_dict()
    (safetensors.torch.save_file if file.endswith('tensors') else torch.save)(state, file)
    cfg, _ = init(make(tmp_path / 'data'), '--weights', file)
    (tmp_path / file).unlink()
    backbone = started(cfg, tmp_path / 'run').backbone.features.model
    assert all(torch.equal(value, state[key]) for key, value in backbone.state_dict().items())
    assert (
        cfg.optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult * cfg.optim_wrapper.optimizer.lr
        == pytest.approx(4e-4)
    )


def test_the_download_is_by_name_and_its_failure_is_one_line(tmp_path, monkeypatch):
    root = voc_folder(tmp_path / 'data')
    asked = []
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            asked.append(name)
            raise ConnectionError('no route')
        return create(name, **options)

    monkeypatch.setattr(timm, 'create_model', offline)
    with pytest.raises(SystemExit, match=r'^error: cannot download .*--weights FILE.*--scratch$'):
        cli('init', root, '--out', 'my.py')
    assert asked == [f'{NAME}.e2400_r224_in1k']
    assert list(tmp_path.iterdir()) == [root]


def test_other_weights_are_refused(tmp_path):
    root = voc_folder(tmp_path / 'data')
    torch.save(timm.create_model('mobilenetv3_small_050').state_dict(), 'other.pth')
    put(tmp_path / 'cut.safetensors', 'junk')
    for options, message in [
        (['other.pth'], "does not hold timm's"),
        (['cut.safetensors'], 'damaged'),
        (['absent.pth'], 'No such file'),
        (['other.pth', '--model', 'resnet'], 'is for the mobilenet'),
    ]:
        with pytest.raises(SystemExit, match=message):
            init(root, '--weights', *options)


def train_old(root, *options):
    _, splits = init(root, '--epochs', 1, *options)
    cli('train', 'my.py', '--work-dir', 'old', '--cfg-options', 'expand=None')
    return splits


@pytest.mark.parametrize('model', ['mobilenet', 'resnet'])
def test_going_on_keeps_the_labels_the_split_and_the_old_classes_outputs(model, tmp_path):
    root = voc_folder(tmp_path / 'data', count=12)
    old_splits = train_old(root, '--model', model, '--seed', 3)
    grown = shutil.copytree(root, tmp_path / 'later/data')
    for index in range(8):
        put(grown / f'Annotations/ant{index}.xml', xml('ant'))
        photo(grown / f'JPEGImages/ant{index}.jpg')
    cfg, splits = init(grown, '--from', 'old/final_merged.pth')
    assert cfg.classes == ['cat', 'dog', 'ant']
    for old, new in zip(old_splits, splits):
        assert {path.replace('/data/', '/later/data/') for path in paths(old)} <= paths(new)

    start = started(cfg, tmp_path / 'run').state_dict()
    grew = 0
    for key, old in weights('old/final_merged.pth').items():
        if old.shape != start[key].shape:
            anchors = 3 if model == 'resnet' else 1
            assert torch.equal(start[key].unflatten(0, (anchors, -1))[:, :-1].flatten(0, 1), old)
            grew += 1
        else:
            assert torch.equal(start[key], old)
    assert grew == (4 if model == 'resnet' else 6)


@pytest.mark.parametrize('how', ['moved to val', 'saved anew into val', 'drawn anew'])
def test_going_on_never_holds_out_an_image_that_was_trained_on(how, tmp_path):
    root = voc_folder(voc_folder(tmp_path / 'data', 'train', 'train'), 'val', 'val', count=4)
    train_old(root, '--model', 'resnet')
    later = shutil.copytree(root, tmp_path / 'later/data')
    for ending in ('jpg', 'xml'):
        (later / f'train/0.{ending}').rename(later / f'val/old.{ending}')
    if how == 'saved anew into val':
        put(later / 'val/old.jpg', np.asarray(Image.open(later / 'val/old.jpg'))[:, ::-1])
    options = ['--draw-split', '--seed', 1] if how == 'drawn anew' else []
    train, *_ = sides(later, '--from', 'old/final_merged.pth', *options)
    assert train >= {'val/old.jpg', *(f'train/{index}.jpg' for index in range(1, 8))}


def test_starting_weights_of_another_backbone_stop_the_run(tmp_path):
    torch.save({'state_dict': {}}, 'other.pth')
    cfg, _ = init(voc_folder(tmp_path / 'data'))
    cfg.model.backbone.init_cfg = dict(type='Pretrained', checkpoint='other.pth')
    with pytest.raises(ExpandError, match=r'other\.pth does not hold the weights of mobilenetv4'):
        started(cfg, tmp_path / 'run')


def test_going_on_renumbers_the_masks(tmp_path):
    train_old(mask_folder(tmp_path / 'data', mask=MASK * 200), '--model', 'unet_narrow')
    mask = MASK * 200
    mask[:5] = 100
    root = mask_folder(tmp_path / 'later/data', mask=mask)
    cfg, splits = init(root, '--from', 'old/final_merged.pth')
    assert cfg.classes == ['class_0', 'class_200', 'class_100']
    assert np.array_equal(first_mask(splits), np.where(mask == 100, 2, MASK))
    with pytest.raises(SystemExit, match="none of the earlier model's classes"):
        init(root, '--from', 'old/final_merged.pth', '--classes', 'a', 'b', 'c')


def test_going_on_without_the_old_split_is_refused(tmp_path):
    train_old(root := voc_folder(tmp_path / 'data'), '--model', 'resnet')
    shutil.rmtree('my_splits')
    with pytest.raises(SystemExit, match='could be drawn into val and test'):
        init(root, '--from', 'old/final_merged.pth')
    assert init(root, '--from', 'old/final_merged.pth', '--seed', 0)[0].load_from
