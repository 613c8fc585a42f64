"""The files that a config's data consists of, which no command may replace."""

from __future__ import annotations

from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS

from ..support.errors import ExpandError
from . import manifest
from .checking import leaves


def files_of(cfg: Config) -> set[Path]:
    """Images and labels, and what ``init`` read them from. Data that is not on this machine has none."""
    paths = []
    if (read := manifest.manifest_of(cfg)) is not None:
        paths += [Path(read.root, name) for name in read.read]
    for split in ('train', 'val', 'test'):
        if not cfg.get(f'{split}_dataloader'):
            continue
        for settings in leaves(cfg[f'{split}_dataloader']['dataset']):
            try:
                dataset = DATASETS.build({**settings, 'lazy_init': True})
                entries = dataset.load_data_list()
            except (ExpandError, OSError, AssertionError):
                continue
            paths.append(dataset.ann_file)
            paths += [entry.get(key) for entry in entries for key in ('img_path', 'seg_map_path')]
    return {Path(path).resolve() for path in paths if path}
