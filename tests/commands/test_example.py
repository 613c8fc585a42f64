import torch
from runs import python


def test_smallnet_learns_generated_images_and_merges_to_its_size(tmp_path):
    for name in [*(f'data_batch_{number}' for number in range(1, 6)), 'test_batch']:
        labels = torch.arange(100) % 3
        images = torch.randint(100, (100, 3, 1024)) + 100 * torch.eye(3).long()[labels][:, :, None]
        records = torch.cat([labels[:, None], images.flatten(1)], dim=1).to(torch.uint8)
        (tmp_path / f'{name}.bin').write_bytes(records.numpy().tobytes())
    last = python('examples/cifar_smallnet.py', tmp_path, '--epochs', 3).stdout.splitlines()[-1]
    assert last.startswith('66,186 parameters, top-1 ')
    assert float(last.split()[-1]) > 90
