"""The paper's MobileNets, for a few steps on a thousand generated images."""

import re

import numpy as np
import pytest
from mmengine.config import Config
from mmengine.registry import MODELS
from PIL import Image
from runs import ROOT, cli, weights

pytest.importorskip('mmpretrain')


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root, pixels = tmp_path_factory.mktemp('imagenet'), np.random.default_rng(0).integers(256, size=(1000, 8, 8, 3))
    for label, image in enumerate(pixels.astype(np.uint8)):
        (folder := root / f'data/imagenet/train/n{label:08}').mkdir(parents=True)
        Image.fromarray(image).save(folder / 'image.JPEG')
    (root / 'data/imagenet/val').symlink_to('train')
    return root


@pytest.mark.parametrize(
    ('name', 'layers', 'size'),
    [
        ('mobilenet_paper', 14, 4_231_976),
        ('mobilenet_ck', 27, 4_231_976),
        ('mobilenet_v2_paper', 5, 3_504_872),
        ('mobilenet_v2_ck', 52, 3_504_872),
    ],
)
def test_trains_and_merges_to_the_published_size(name, layers, size, root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    few = ('batch_size=2', 'num_workers=0', 'dataset.indices=4')
    options = [f'{loader}_dataloader.{option}' for loader in ('train', 'val', 'test') for option in few]
    cli('train', ROOT / f'configs/imagenet/{name}.py', '--cfg-options', 'train_cfg.max_epochs=1', *options)
    cli('merge', f'work_dirs/{name}/epoch_1.pth', f'{name}.pth')
    assert f'Merged {layers} layers' in capsys.readouterr().out
    model = MODELS.build(Config.fromfile(f'{name}.py').model)
    model.load_state_dict(weights(f'{name}.pth'))
    assert sum(parameter.numel() for parameter in model.parameters()) == size
    cli('test', f'{name}.py', f'{name}.pth', '--work-dir', name)
    assert re.search(r'accuracy/top1": \d', next(root.glob(f'{name}/*/*.json')).read_text())
