"""A checkpoint as a plain model, with all that is known of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.model import BaseModel
from mmengine.registry import DATASETS

from ...data.checking import leaves, pipeline_of
from ...data.datasets import enter_scope
from ...data.loading import Step, window_of
from ...plugin.checkpoint.trained import described_by
from ...plugin.models.plain import load_plain_model
from ...plugin.settings.reading import load_config
from ...support.quiet import quiet
from .predictor import ModelFacts


@dataclass(frozen=True)
class Trained:
    model: BaseModel
    cfg: Config
    facts: ModelFacts

    @classmethod
    def load(cls, path: Path, config: str | None = None) -> Trained:
        """With the config that the checkpoint holds, unless another is named."""
        return cls.of_config(path, load_config(config) if config else None)

    @classmethod
    def of_config(cls, path: Path, config: Config | None) -> Trained:
        described = described_by(path, config)
        cfg = described.config
        enter_scope(cfg)
        meta = described.dataset_meta
        if not meta.get('classes'):
            meta = DATASETS.build({**next(leaves(cfg.test_dataloader.dataset)), 'lazy_init': True}).metainfo
        with quiet():  # The stock heads give advice on training whenever they are built.
            model = load_plain_model(cfg, path).eval()
        classes = list(map(str, meta['classes']))
        facts = ModelFacts(classes, hasattr(model, 'decode_head'), described.score_thr, window_of(pipeline_of(cfg)))
        return cls(model, cfg, facts)

    @property
    def pipeline(self) -> list[Step]:
        return pipeline_of(self.cfg)
