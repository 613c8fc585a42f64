"""Write a *_labelTrainIds.png beside each *_labelIds.png of a Cityscapes folder. Existing ones are kept."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import track

from ..support.errors import ExpandError
from ..support.files import atomic

# The label id of each of the 19 evaluated classes, in training order.
LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
VOID = 255


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('root', type=Path, help='the folder that holds gtFine')


def run(args: argparse.Namespace) -> None:
    print(f'Wrote {write_train_ids(args.root)} label files')


def write_train_ids(root: Path) -> int:
    sources = sorted(root.glob('gtFine/*/*/[!.]*_labelIds.png'))
    if not sources:
        raise ExpandError(f'{root} has no gtFine/SPLIT/CITY/*_labelIds.png')
    train_ids = np.full(256, VOID, dtype=np.uint8)
    train_ids[list(LABEL_IDS)] = range(len(LABEL_IDS))
    pairs = [(source, source.with_name(source.name.replace('_labelIds', '_labelTrainIds'))) for source in sources]
    pairs = [(source, target) for source, target in pairs if not target.exists()]
    for source, target in track(pairs, description='Writing labels'):
        try:
            with Image.open(source) as image, atomic(target) as partial:
                if image.mode not in ('L', 'P'):
                    raise ExpandError(f'{source} is a {image.mode} image, not a map of label ids')
                if (largest := np.asarray(image).max()) > LABEL_IDS[-1]:
                    raise ExpandError(
                        f'{source} has the value {largest}, which is no label id. Does it hold train ids?'
                    )
                Image.fromarray(train_ids[np.asarray(image)]).save(partial, format='PNG')
        except OSError as error:
            raise ExpandError(f'cannot convert {source}: {error}') from None
    return len(pairs)
