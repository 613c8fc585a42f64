"""Train the paper's SmallNet on CIFAR with ``expand_mm.expand``, in plain PyTorch.

FOLDER is the "binary version" of CIFAR-10 or CIFAR-100, unpacked.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import expand_mm

PIXELS = 3 * 32 * 32
BLACK = -2
VAL_IMAGES = 5000
BATCH = 128


def small_net(classes: int = 10) -> nn.Sequential:
    stages = [
        nn.Sequential(nn.Conv2d(inputs, outputs, 7, padding=3), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
        for inputs, outputs in ((3, 8), (8, 16), (16, 32))
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, classes))


def read(files: list[Path], label_bytes: int) -> tuple[Tensor, Tensor]:
    """Each record is its labels, the finest last, and then its pixels."""
    for file in files:
        if not file.is_file() or not file.stat().st_size or file.stat().st_size % (label_bytes + PIXELS):
            raise SystemExit(f'{file} is missing or cut short. This example reads the binary version of CIFAR.')
    content = bytearray().join(file.read_bytes() for file in files)
    records = torch.frombuffer(content, dtype=torch.uint8).view(-1, label_bytes + PIXELS)
    return records[:, label_bytes:].reshape(-1, 3, 32, 32) / 64 + BLACK, records[:, label_bytes - 1].long()


def augment(images: Tensor) -> Tensor:
    """A random crop of each image in a black border, mirrored half of the time."""
    windows = F.pad(images, [4] * 4, value=BLACK).unfold(2, 32, 1).unfold(3, 32, 1)
    rows, columns = torch.randint(9, (2, len(images)))
    crops = windows[torch.arange(len(images)), :, rows, columns]
    mirrored = torch.rand(len(images)) < 0.5
    crops[mirrored] = crops[mirrored].flip(3)
    return crops


@torch.no_grad()
def accuracy(model: nn.Module, images: Tensor, labels: Tensor, device: str) -> float:
    guesses = torch.cat([model.eval()(batch.to(device)).argmax(1).cpu() for batch in images.split(500)])
    return 100 * float((guesses == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path)
    parser.add_argument('--type', default='CK', help="an expansion type, or 'plain'")
    parser.add_argument('--init', default='preserve', choices=['preserve', 'paper'])
    parser.add_argument('--epochs', type=int, default=50, help='epochs at each of the three learning rates')
    parser.add_argument('--seed', type=int, default=0)
    parser.add_argument('--val', action='store_true', help=f'score on {VAL_IMAGES} held-out training images')
    parser.add_argument('--out', type=Path, help='where to save the merged weights')
    args = parser.parse_args()
    if (args.folder / 'train.bin').exists():
        classes = 100
        train = read([args.folder / 'train.bin'], 2)
        test = read([args.folder / 'test.bin'], 2)
    else:
        batches = [args.folder / f'data_batch_{number}.bin' for number in range(1, 6)]
        classes = 10
        train = read(batches, 1)
        test = read([args.folder / 'test_batch.bin'], 1)
    if args.val:
        order = torch.randperm(len(train[0]), generator=torch.Generator().manual_seed(0))
        test, train = ((train[0][part], train[1][part]) for part in (order[:VAL_IMAGES], order[VAL_IMAGES:]))

    torch.manual_seed(args.seed)
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    model = small_net(classes).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if args.type != 'plain':
        expand_mm.expand(model, args.type, r=4, init=args.init, steps_per_epoch=len(train[0]) / BATCH)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, args.epochs, gamma=0.1)
    for epoch in range(3 * args.epochs):
        model.train()
        for batch in torch.randperm(len(train[0])).split(BATCH):
            loss = F.cross_entropy(model(augment(train[0][batch]).to(device)), train[1][batch].to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
        print(f'epoch {epoch + 1}: loss {loss.item():.3f}', flush=True)

    expand_mm.merge(model)
    print(f'{sum(p.numel() for p in model.parameters()):,} parameters, top-1 {accuracy(model, *test, device):.2f}')
    if args.out:
        torch.save(model.state_dict(), args.out)


if __name__ == '__main__':
    main()
