"""The merge tool, on the files that users really have."""

import os
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import torch
from chains import shake, small_net
from mmengine.config import Config, ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.registry import TRANSFORMS
from runs import cli, python
from torch import nn
from torch.testing import assert_close

import expand_mm
from expand_mm.plugin.checkpoint import merging, training
from expand_mm.plugin.checkpoint.trained import described_by
from expand_mm.plugin.settings.values import encode

CONFIG = dict(model=dict(type='Net'))


@pytest.fixture
def model():
    return shake(expand_mm.expand(small_net(), 'CK+FC', init='paper'))


def checkpoint_of(model, config=CONFIG, **meta):
    return dict(state_dict=model.state_dict(), meta=dict(expand_mm=dict(format=1, plain_config=config), **meta))


def merge(content, folder, name='out.pth', **save_options):
    torch.save(content, folder / 'in.pth', **save_options)
    cli('merge', folder / 'in.pth', folder / name)
    return torch.load(folder / name, weights_only=True)


def assert_is_merge_of(merged, model):
    expected = expand_mm.merge(model).state_dict()
    assert list(merged['state_dict']) == list(expected)
    assert_close(merged['state_dict'], expected)
    small_net().load_state_dict(merged['state_dict'])


def refused(folder, *arguments):
    """The one-line error of a merge that must leave the folder as it was."""
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    with pytest.raises(SystemExit) as stop:
        cli('merge', *arguments)
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before
    assert '\n' not in stop.value.code
    return stop.value.code


def test_merged_file_holds_builtin_types_and_what_inference_needs(model, tmp_path, capsys):
    meta = dict(dataset_meta=ConfigDict(classes=('a', 'b'), palette=np.eye(2, 3, dtype=int)), seed=np.int64(3))
    content = dict(checkpoint_of(model, **meta), message_hub=dict(loss=HistoryBuffer([1.0], [1])), optimizer={})
    merged = merge(content, tmp_path)
    assert list(merged) == ['meta', 'state_dict']
    assert merged['meta']['dataset_meta'] == dict(classes=('a', 'b'), palette=[[1, 0, 0], [0, 1, 0]])
    assert merged['meta']['seed'] == 3
    assert merged['state_dict']._metadata['1'] == dict(version=2)
    assert merged['meta']['cfg'] == (tmp_path / 'out.py').read_text() == "model = dict(type='Net')\n"
    assert_is_merge_of(merged, model)
    printed = capsys.readouterr().out
    assert all(words in printed for words in ('Merged 3 layers', 'Largest relative error', '-> 892', 'File size'))


@pytest.mark.parametrize('prefix', ['', 'module.', '_orig_mod.', 'module._orig_mod.'])
def test_bare_state_dict_with_a_wrappers_prefix(prefix, model, tmp_path):
    assert_is_merge_of(merge({prefix + key: value for key, value in model.state_dict().items()}, tmp_path), model)
    assert not (tmp_path / 'out.py').exists()


def fitted_checkpoint():
    model = expand_mm.expand(small_net(), 'CK+FC')
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.randn(4, 3, 8, 8)).square().mean().backward()
        optimizer.step()
    content = dict(state_dict=model.state_dict(), meta={}, message_hub=dict(log_scalars={}))
    training.complete(content, model, CONFIG)
    return model, content


def test_the_default_methods_weights_are_copied_and_no_check_is_claimed(tmp_path, capsys):
    model, content = fitted_checkpoint()
    assert_is_merge_of(merge(content, tmp_path), model)
    printed = capsys.readouterr().out
    assert 'Merged 4 layers' in printed and 'copied as they are' in printed and 'error' not in printed
    assert_is_merge_of(merge(model.state_dict(), tmp_path, 'bare.pth'), model)


@pytest.mark.parametrize(
    ('damage', 'message'),
    [
        (lambda c: c['state_dict']['4.weight'].fill_(torch.nan), "'4' has non-finite"),
        (lambda c: c['state_dict'].pop('4.weight'), "'4' is damaged"),
    ],
)
def test_a_lost_or_diverged_weight_is_refused(damage, message, tmp_path):
    damage(content := fitted_checkpoint()[1])
    torch.save(content, tmp_path / 'in.pth')
    assert message in refused(tmp_path, tmp_path / 'in.pth', tmp_path / 'out.pth')


def test_metadata_loses_the_prefix_too(model, tmp_path):
    assert merge(nn.DataParallel(model).state_dict(), tmp_path)['state_dict']._metadata['1'] == dict(version=2)


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes_are_kept(dtype, model, tmp_path):
    assert_is_merge_of(merge(checkpoint_of(model.to(dtype)), tmp_path), model)


def test_old_serialisation_and_awkward_paths(model, tmp_path):
    folder = tmp_path / 'mes modèles 模型'
    folder.mkdir()
    merged = merge(checkpoint_of(model), folder, 'new folder/fusionné v1.2.pth', _use_new_zipfile_serialization=False)
    assert_is_merge_of(merged, model)
    assert (folder / 'new folder/fusionné v1.2.py').exists()


def test_tensors_saved_on_a_gpu(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, 'location_tag', lambda storage: 'cuda:3')
        torch.save(checkpoint_of(model), tmp_path / 'in.pth')
    assert b'cuda:3' in (tmp_path / 'in.pth').read_bytes()
    cli('merge', tmp_path / 'in.pth', tmp_path / 'out.pth')
    assert_is_merge_of(torch.load(tmp_path / 'out.pth'), model)


@pytest.mark.parametrize('existing', ['out.pth', 'out.py'])
def test_existing_files_need_force(existing, model, tmp_path):
    torch.save(checkpoint_of(model), tmp_path / 'in.pth')
    (tmp_path / existing).write_text('mine')
    assert f'{existing} exists; pass --force' in refused(tmp_path, tmp_path / 'in.pth', tmp_path / 'out.pth')
    cli('merge', tmp_path / 'in.pth', tmp_path / 'out.pth', '--force')
    assert (tmp_path / existing).read_bytes() != b'mine'


@pytest.mark.parametrize('link', [None, os.symlink, os.link])
def test_never_writes_onto_its_source(link, model, tmp_path):
    source = target = tmp_path / 'in.pth'
    torch.save(checkpoint_of(model), source)
    if link:
        link(source, target := tmp_path / 'alias.pth')
    assert 'is the source file' in refused(tmp_path, source, target, '--force')


def test_a_failed_write_leaves_the_old_files(model, tmp_path, monkeypatch):
    merge(checkpoint_of(model), tmp_path)

    def fill_the_disk(content, file):
        file.write(b'half')
        raise OSError(28, 'No space left on device')

    monkeypatch.setattr(merging.torch, 'save', fill_the_disk)
    assert 'No space left' in refused(tmp_path, tmp_path / 'in.pth', tmp_path / 'out.pth', '--force')


def without(model, key):
    return {name: value for name, value in model.state_dict().items() if name != key}


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (lambda _: dict(state_dict=small_net().state_dict(), meta=dict(iter=1)), 'no expanded layers'),
        (lambda _: {'0.weight': torch.full((2, 2), torch.inf)}, "'0' has non-finite"),
        (lambda _: small_net(), 'not a checkpoint'),
        (lambda _: [1, 2], 'not a checkpoint'),
        (lambda _: dict(model='weights'), 'not a checkpoint'),
        (lambda _: dict(state_dict=OrderedDict()), 'no weights'),
        (lambda m: dict(checkpoint_of(m), meta=dict(expand_mm=dict(format=5))), 'format version 5'),
        (lambda m: dict(checkpoint_of(m), meta=dict(expand_mm=dict(layers={'9': 'CK'}))), "'9' has lost its factors"),
        (lambda m: without(m, '0.weight_factor0'), "'0' is damaged"),
        (lambda m: without(m, '7.weight_factor1'), "'7' is damaged"),
        (lambda m: without(m, '7.weight_factor2'), "'7' is damaged"),
        (lambda m: {**m.state_dict(), '3.weight_factor1': torch.full((8, 4, 2, 2), torch.nan)}, "'3' has non-finite"),
        (lambda m: {k: v.half() * 1000 for k, v in m.state_dict().items()}, 'differs from its chain'),
        (lambda _: expand_mm.expand(small_net(), act_cfg=dict(type='ReLU')).state_dict(), "'0' is nonlinear"),
    ],
)
def test_unusable_contents_name_the_file_and_the_cause(content, message, model, tmp_path):
    torch.save(content(model), tmp_path / 'in.pth')
    error = refused(tmp_path, tmp_path / 'in.pth', tmp_path / 'out.pth')
    assert 'in.pth' in error
    assert message in error


def test_cut_foreign_missing_and_merged_files(model, tmp_path):
    merge(checkpoint_of(model), tmp_path, 'merged.pth')
    whole = (tmp_path / 'in.pth').read_bytes()
    (tmp_path / 'cut.pth').write_bytes(whole[: len(whole) // 2])
    (tmp_path / 'empty.pth').write_bytes(b'')
    (tmp_path / 'text.pth').write_text('<html>Not found</html>')
    torch.jit.save(torch.jit.script(small_net()), str(tmp_path / 'script.pth'))
    with zipfile.ZipFile(tmp_path / 'archive.pth', 'w') as archive:
        archive.writestr('notes.txt', 'hello')
    messages = dict.fromkeys(['cut', 'empty', 'text', 'script', 'archive'], 'cut short, damaged or not a checkpoint')
    for name, message in dict(messages, missing='No such file', merged='already merged').items():
        error = refused(tmp_path, tmp_path / f'{name}.pth', tmp_path / 'out.pth')
        assert f'{name}.pth' in error
        assert message in error


def test_a_flipped_bit_is_noticed(model, tmp_path):
    torch.save(checkpoint_of(model), tmp_path / 'in.pth')
    content = bytearray((tmp_path / 'in.pth').read_bytes())
    content[content.index(model[0].weight_factor1.detach().numpy().tobytes())] ^= 1
    (tmp_path / 'in.pth').write_bytes(content)
    assert 'damaged' in refused(tmp_path, tmp_path / 'in.pth', tmp_path / 'out.pth')


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize('as_zip', [True, False])
def test_no_code_runs_from_the_pickle_or_the_config(as_zip, model, tmp_path):
    marker = tmp_path / 'ran'
    code = f"__import__('os').mkdir({str(marker)!r})"
    config = dict(model={f"a': {code}, 'b": f"'); {code}; ('", 'c': '{{ fileDirname }}\n"é\\', 'd': (float('inf'),)})
    content = checkpoint_of(model, {**config, f'{code}; x': 1}, cfg=code, seed=MakesAFolder(marker))
    merged = merge(content, tmp_path, _use_new_zipfile_serialization=as_zip)
    assert Config.fromfile(tmp_path / 'out.py').to_dict() == config
    assert not marker.exists()
    assert_is_merge_of(merged, model)


MEASURE = """
import re, sys
from pathlib import Path
from expand_mm.plugin.checkpoint.merging import merge_file

def kilobytes(name):
    return int(re.search(name + r':\\s+(\\d+)', Path('/proc/self/status').read_text())[1])

folder = Path(sys.argv[1])
merge_file(folder / 'tiny.pth', folder / 'tiny_out.pth')
before = kilobytes('VmRSS')
merge_file(folder / 'big.pth', folder / 'big_out.pth')
print((kilobytes('VmHWM') - before) * 1024 / (folder / 'big.pth').stat().st_size)
"""


@pytest.mark.skipif(not os.path.exists('/proc/self/status'), reason='reads peak memory as Linux reports it')
@pytest.mark.parametrize(('scheme', 'layers', 'dtype'), [('CL', 1, torch.float16), ('CK', 3, torch.float32)])
def test_memory_stays_within_three_times_the_file(scheme, layers, dtype, tmp_path):
    torch.save(
        expand_mm.expand(nn.Conv2d(64, 64, 3), scheme, init='paper').state_dict(), tmp_path / 'tiny.pth'
    )  # loads BLAS
    big = expand_mm.expand(nn.Sequential(*(nn.Conv2d(512, 512, 3) for _ in range(layers))), scheme, init='paper')
    torch.save(big.to(dtype).state_dict(), tmp_path / 'big.pth')
    assert float(python('-c', MEASURE, tmp_path).stdout) < 3


def test_our_classes_are_stored_by_their_public_names_and_a_moved_one_is_found(tmp_path):
    assert encode(expand_mm.CorruptLabels)['of'] == ['expand_mm.CorruptLabels']
    steps = [dict(type='expand_mm.analysis.label_noise.CorruptLabels', share=0.1, num_classes=2)]
    record = dict(format=4, layers={}, plain_config=dict(model={}, test_dataloader=dict(pipeline=steps)))
    torch.save(dict(meta=dict(expand_mm=record), state_dict=dict(bias=torch.ones(1))), tmp_path / 'old.pth')
    cli('merge', tmp_path / 'old.pth', tmp_path / 'new.pth')
    for cfg in (described_by(tmp_path / 'old.pth').config, Config.fromfile(tmp_path / 'new.py')):
        assert isinstance(TRANSFORMS.build(cfg.test_dataloader.pipeline[0]), expand_mm.CorruptLabels)
