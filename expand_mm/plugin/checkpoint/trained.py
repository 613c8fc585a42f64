"""A trained model's own config and classes, from its checkpoint alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ...support.builtin_types import to_builtin
from ...support.errors import ExpandError
from ..settings.project import Project, relocated
from ..settings.text import config_text
from .reading import read_checkpoint
from .training import record_of, with_current_names


@dataclass(frozen=True)
class Description:
    config: Config
    dataset_meta: dict[str, Any]
    score_thr: float | None


def described_by(path: Path, config: Config | None = None) -> Description:
    """With the checkpoint's own config, unless one is given. As with any config, reading it runs its text."""
    checkpoint = read_checkpoint(path)
    meta = checkpoint['meta'] if isinstance(checkpoint.get('meta'), Mapping) else {}
    record = record_of(checkpoint, path)
    if config is None:
        stored = record.plain_config
        text = config_text(to_builtin(stored)) if stored else meta.get('cfg')
        if not text:
            raise ExpandError(f'{path} holds no config: give one with --config')
        config = Config.fromstring(with_current_names(text), '.py')
        if Project.of(config):
            config = Config(dict(relocated(config.to_dict(), path)), filename=config.filename, cfg_text=text)
    if not config.get('test_dataloader'):
        if not config.get('val_dataloader'):
            raise ExpandError('the config has no test_dataloader, so it does not say how images are prepared')
        config.update(test_dataloader=config.val_dataloader, test_evaluator=config.val_evaluator, test_cfg={})
    return Description(config, to_builtin(meta.get('dataset_meta') or {}), record.score_thr)
