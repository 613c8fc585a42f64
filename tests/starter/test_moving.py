"""A project moves, or is copied, to another place and another device, and works there with no edit."""

import shlex
import shutil
from collections import OrderedDict

import pytest
import torch
from folders import init, mask_folder, paths, put, voc_folder
from mmdet.visualization import DetLocalVisualizer
from mmengine.config import Config
from mmengine.visualization import Visualizer
from mmseg.visualization import SegLocalVisualizer
from runs import cli, python, runner

from expand_mm.data import image_cache
from expand_mm.plugin.checkpoint.trained import described_by
from expand_mm.plugin.engine import device
from expand_mm.stock import stock_path

AWKWARD = """it's \"\"\" {{ a }} \\new"""


@pytest.fixture(autouse=True)
def own_visualizer(monkeypatch):
    """MMEngine keeps one of each name for the process, and it remembers its first work directory."""
    for kind in (Visualizer, DetLocalVisualizer, SegLocalVisualizer):
        monkeypatch.setattr(kind, '_instance_dict', OrderedDict())


@pytest.mark.parametrize(('library', 'model'), [('mmdet', 'resnet'), ('mmseg', 'unet_narrow')])
def test_every_command_works_after_a_move(library, model, tmp_path, monkeypatch):
    root = (voc_folder if library == 'mmdet' else mask_folder)(tmp_path / 'old/data')
    monkeypatch.chdir(root.parent)
    _, old_splits = init(root, '--model', model, '--epochs', 2)
    cli('train', 'my.py')
    home = root.parent.rename(tmp_path / 'new place')
    monkeypatch.chdir(tmp_path)
    merged = home / 'work_dirs/my/final_merged.pth'

    python(stock_path(library, 'tools/test.py'), merged.with_suffix('.py'), merged, without=['expand_mm'], cwd=tmp_path)
    cli('export', merged, 'model.onnx')
    cli('report', home / 'my.py', merged, '--out', 'report')
    cli('merge', max(merged.parent.glob('[ei]*_*.pth')), 'elsewhere/merged.pth')
    assert Config.fromfile('elsewhere/merged.py').val_dataloader.dataset.data_root == str(home / 'data')
    cli('train', home / 'my.py', '--work-dir', merged.parent, '--resume', '--cfg-options', 'visualizer.name=b')
    _, splits = init(shutil.copytree(home / 'data', tmp_path / 'next/data'), '--from', merged)
    for old, new in zip(old_splits, splits):
        assert {path.replace('/old/', '/next/') for path in paths(old)} == paths(new)


def test_a_copy_reads_only_itself_and_its_guard_mends_only_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(voc_folder(tmp_path / 'old/data').parent)
    init(tmp_path / 'old/data', '--model', 'resnet', '--epochs', 1)
    cli('train', 'my.py')
    copy = shutil.copytree(tmp_path / 'old', tmp_path / AWKWARD)
    stored = described_by(copy / 'work_dirs/my/final_merged.pth').config
    for cfg in (stored, Config.fromfile(copy / 'my.py'), Config.fromfile(copy / 'work_dirs/my/final_merged.py')):
        assert cfg.train_dataloader.dataset.ann_file == str(copy / 'my_splits/train.json')
        assert str(tmp_path / 'old') not in str(cfg.to_dict())

    before = (tmp_path / 'old/my_splits/sources.manifest').read_bytes()
    (copy / 'data/Annotations/1.xml').unlink()
    with pytest.raises(SystemExit, match='has changed since init') as refusal:
        cli('check', copy / 'my.py')
    cli(*shlex.split(str(refusal.value).partition(': expand-mm ')[2].removesuffix('.')))
    cli('check', copy / 'my.py')
    assert (tmp_path / 'old/my_splits/sources.manifest').read_bytes() == before


def test_a_config_that_moves_alone_keeps_its_project_and_takes_no_other(tmp_path):
    init(voc_folder(tmp_path / 'a/data'), '--model', 'resnet')
    init(voc_folder(tmp_path / 'b/data'), '--model', 'resnet')
    alone = put(tmp_path / 'alone/my.py', (tmp_path / 'a/my.py').read_text())
    assert Config.fromfile(alone).val_dataloader.dataset.data_root == str(tmp_path / 'a/data')
    with pytest.raises(SystemExit, match="another project's"):
        cli('check', shutil.copy(alone, tmp_path / 'b/other.py'))


def test_a_link_to_the_images_may_point_elsewhere_after_a_move(tmp_path):
    (link := tmp_path / 'old/data').parent.mkdir()
    link.symlink_to(voc_folder(tmp_path / 'disk1'))
    init(link, '--model', 'resnet')
    link = link.parent.rename(tmp_path / 'new') / 'data'
    link.unlink()
    link.symlink_to((tmp_path / 'disk1').rename(tmp_path / 'disk2'))
    assert Config.fromfile(tmp_path / 'new/my.py').val_dataloader.dataset.data_root == str(tmp_path / 'disk2')


def test_precision_and_workers_follow_the_machine_that_trains(tmp_path, monkeypatch):
    monkeypatch.setattr('expand_mm.starter.choosing.has_gpu', lambda: True)
    cfg, _ = init(voc_folder(tmp_path / 'data'), '--model', 'resnet')
    for name, wrapper, has_workers in (('cpu', None, False), ('cuda', 'AmpOptimWrapper', True)):
        monkeypatch.setattr(device, 'get_device', lambda name=name: name)
        built = runner(cfg, tmp_path / name)
        assert (built.optim_wrapper.get('type'), 'num_workers' in built._train_dataloader) == (wrapper, has_workers)
    cfg.train_dataloader.num_workers = 0
    assert runner(cfg, tmp_path / 'own')._train_dataloader['num_workers'] == 0


def test_the_workers_share_the_limit_of_the_image_cache(monkeypatch):
    class Kept(torch.utils.data.Dataset):
        cached = image_cache.Cached([lambda sample: {**sample, 'img': torch.zeros(10, dtype=torch.uint8).numpy()}])

        def __getitem__(self, index):
            self.cached({'img_path': index})
            return self.cached.size

    monkeypatch.setattr(image_cache, 'MAX_BYTES', 40)
    for workers, limit in ((0, 40), (2, 20)):
        Kept.cached.kept, Kept.cached.size = {}, 0
        loader = torch.utils.data.DataLoader(Kept(), None, sampler=range(20), num_workers=workers)
        assert max(loader) == limit


def test_nms_leaves_apples_gpu():
    class OnMps(torch.Tensor):
        device = torch.device('mps')

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    class Kept:
        def to(self, where):
            return where

    def kernel(boxes, threshold):
        assert boxes.device.type == 'cpu'
        return Kept()

    assert device.call_off_mps(kernel, torch.zeros(1).as_subclass(OnMps), threshold=0.5).type == 'mps'
    assert isinstance(device.call_off_mps(kernel, torch.zeros(1), threshold=0.5), Kept)
