"""``init --from``: going on from an earlier model, with more images or classes."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from ..data.checking import leaves
from ..data.geometry import Geometry
from ..data.head_families import family_of
from ..data.manifest import MANIFEST_KEY
from ..deploy.predictors.trained import Trained
from ..images.scaling import Size
from ..plugin.models.plain import build_plain_model
from ..plugin.settings.keys import plain_config
from ..plugin.settings.project import Project
from ..support.configs import type_name
from ..support.errors import ExpandError
from ..support.quiet import quiet
from ..support.randomness import private_randomness
from .folders.earlier import EarlierSplit
from .folders.reading import Understood
from .sizes import BOX_DIVISOR
from .start import Start, slow_backbone
from .starters import nearest_starter
from .storing import WEIGHTS

# A model that has converged goes on at this share of the starter's rate.
RATE = 0.5


class Continued(Start):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = f'the weights of {path}'
        self.trained = Trained.load(path)
        self.classes = self.trained.facts.classes
        self.model = _without_files(plain_config(self.trained.cfg)['model'])
        is_segmentor = type_name(self.model) == 'EncoderDecoder' and 'auxiliary_head' not in self.model
        if not is_segmentor and family_of(self.model.get('bbox_head')) is None:
            raise ExpandError(f'--from takes models like those of init. For {path}, set load_from in its own config')
        self.starter = nearest_starter(self.model, 'masks' if is_segmentor else 'boxes')

    @property
    def size(self) -> Size | None:
        scaling = Geometry.of(self.trained.pipeline).scaling
        if scaling is None:
            return None
        if self.trained.facts.has_masks:
            return scaling.size
        width, height = (BOX_DIVISOR * math.ceil(side / BOX_DIVISOR) for side in scaling.size)
        return width, height

    def settings(self) -> dict[str, Any]:
        """The starter's, with the earlier model. Whether it takes tiles is decided anew."""
        model = copy.deepcopy(self.model)
        if type_name(model) == 'TiledDetector':
            model['type'] = 'SingleStageDetector'
            del model['tile'], model['margin']
        return {**self.starter.settings(), 'model': model}

    def split(self) -> EarlierSplit:
        """From the folder in which the model's config has its manifest or its list of training images."""
        cfg = self.trained.cfg
        if cfg.get(MANIFEST_KEY):
            stored = EarlierSplit.stored_in(Path(cfg[MANIFEST_KEY]).parent)
            project = Project.of(cfg)
            return dataclasses.replace(stored, root=Path(project.images)) if project else stored
        dataset = next(leaves(cfg.train_dataloader.dataset))
        listed = Path(dataset.get('data_root') or '', dataset.get('ann_file') or '')
        return EarlierSplit.stored_in(listed.parent) if listed.is_file() else EarlierSplit(0, {}, {})

    def adapted(self, understood: Understood, has_split: bool) -> Understood:
        """The folder as the model must see it: deep images keep its window."""
        if understood.drawn and not has_split:
            raise ExpandError(
                f'the split that {self.path} trained on is no longer where its config says, so its training images '
                'could be drawn into val and test. Put its NAME_splits folder back, or pass --seed to draw anew'
            )
        window = self.trained.facts.window
        if (window is None) != (understood.window is None):
            raise ExpandError(f"{self.path} is for images of another bit depth than the folder's")
        return dataclasses.replace(understood, window=window)

    def write(self, settings: Mapping[str, Any], folder: Path) -> None:
        with quiet(), private_randomness(0):
            model = build_plain_model(Config({'model': settings['model']}))
            head_name = 'decode_head' if self.trained.facts.has_masks else 'bbox_head'
            getattr(model, head_name).init_weights()
        added = settings['model'][head_name]['num_classes'] - self.model[head_name]['num_classes']
        state = model.state_dict()
        for key, old in self.trained.model.state_dict().items():
            state[key] = _grown(old, state[key], added)
        torch.save({'state_dict': state}, folder / WEIGHTS)

    def applied(self, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
        settings = copy.deepcopy(settings)
        settings['load_from'] = str(folder / WEIGHTS)
        if type_name(self.model['backbone']) == 'TimmBackbone':
            slow_backbone(settings['optim_wrapper'])
        settings['optim_wrapper']['optimizer']['lr'] *= RATE
        return settings


def _grown(old: Tensor, fresh: Tensor, added: int) -> Tensor:
    """The old weights, with fresh rows for the added classes. A head with anchors has a block of rows for each."""
    if old.shape == fresh.shape:
        return old
    blocks = (len(fresh) - len(old)) // added
    grown = fresh.clone().contiguous()
    grown.view(blocks, -1, *old.shape[1:])[:, : len(old) // blocks] = old.reshape(blocks, -1, *old.shape[1:])
    return grown


def _without_files(model: Any) -> Any:
    """The earlier run's first weights may be gone, and are no longer needed."""
    if not isinstance(model, dict):
        return model
    init_cfg = model.get('init_cfg')
    loads = isinstance(init_cfg, Mapping) and 'checkpoint' in init_cfg
    return {key: _without_files(value) for key, value in model.items() if not (key == 'init_cfg' and loads)}
