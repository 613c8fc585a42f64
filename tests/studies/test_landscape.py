import csv

import pytest
import torch
from runs import CK, cli, config, train, write
from torch.testing import assert_close

from expand_mm.studies.analysis.landscape import direction


def test_each_filter_of_a_direction_is_as_long_as_the_trained_one():
    weight = torch.randn(4, 3, 3, 3) * torch.tensor([0.0, 1, 10, 100]).view(4, 1, 1, 1)
    moved = direction(weight, torch.Generator())
    assert_close(moved.flatten(1).norm(dim=1), weight.flatten(1).norm(dim=1))
    assert not torch.allclose(moved, weight)


@pytest.mark.parametrize('task', ['detector', 'segmentor'])
def test_merged_and_factor_spaces_share_their_centre_alone(task, data, tmp_path):
    cfg = config(task, data, expand=CK)
    path = write(cfg, tmp_path / 'config.py')
    train(cfg, tmp_path)
    checkpoint, merged = (tmp_path / 'last_checkpoint').read_text(), tmp_path / 'final_merged.pth'
    options = ['--grid', 3, '--batches', 1, '--out', tmp_path / 'plots/surface.png']
    cli('landscape', path, merged, checkpoint, checkpoint, *options, '--space', 'merged', 'merged', 'factors')
    with open(tmp_path / 'plots/surface.csv', newline='') as file:
        rows = list(csv.DictReader(file))
    assert [(row['x'], row['y']) for row in rows[:2]] == [('-1.0', '-1.0'), ('0.0', '-1.0')]
    from_merged, from_checkpoint, in_factors = torch.tensor([float(row['loss']) for row in rows]).view(3, 9)
    assert_close(from_checkpoint, from_merged)
    assert_close(in_factors[4], from_merged[4], rtol=1e-4, atol=0)
    assert not torch.allclose(in_factors, from_merged, rtol=1e-3)
    assert (tmp_path / 'plots/surface.png').read_bytes().startswith(b'\x89PNG')
    for arguments, message in [(['--space', 'factors'], 'has no factors'), (['--grid', 5000], '--grid must be')]:
        with pytest.raises(SystemExit, match=message):
            cli('landscape', path, merged, *arguments)
