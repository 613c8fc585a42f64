import os

os.environ['OMP_NUM_THREADS'] = '1'  # Two test processes share the cores, and so do the commands they start.
os.environ['HF_HUB_OFFLINE'] = '1'

import pytest
import torch

from expand_mm.commands.cityscapes_labels import write_train_ids
from expand_mm.data import scenes

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope='session', autouse=True)
def own_cache(tmp_path_factory):
    os.environ['XDG_CACHE_HOME'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture
def no_preview(monkeypatch):
    """Drawing takes most of the time of ``init`` on a small folder."""
    monkeypatch.setattr('expand_mm.starter.preview.write_preview', lambda *_: None)


@pytest.fixture(scope='session')
def data(tmp_path_factory):
    """A few synthetic scenes in the VOC and Cityscapes layouts."""
    root = tmp_path_factory.mktemp('scenes')
    scenes.write_voc(root / 'VOCdevkit', train=16, test=4)
    scenes.write_cityscapes(root / 'cityscapes', train=8, val=2)
    write_train_ids(root / 'cityscapes')
    return root
