"""What a config will cost, measured on this machine before it trains."""

from __future__ import annotations

import copy
import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner

from ..data.checking import pipeline_of
from ..data.image_cache import MAX_BYTES
from ..data.loading import window_of
from ..deploy.predictors.predictor import ModelFacts
from ..deploy.predictors.trained import Trained
from ..plugin.engine.device import fitted_loader, fitted_optimizer
from ..plugin.models.layout import lay_out
from ..plugin.models.plain import build_plain_model
from ..plugin.models.wrapper import ExpandWrapper
from ..studies.analysis.probing import random_batches
from ..support import extras
from ..support.quiet import quiet
from ..support.randomness import private_randomness
from .recipe import Recipe

# A run's first steps set the kernels up, so later ones are like the quickest of these.
TIMED_STEPS = 4


@dataclass(frozen=True)
class Estimates:
    parameters: int
    image_ms: float | None  # through ONNX on one thread; None without the export extra
    training_seconds: float


def estimate(cfg: Config, recipe: Recipe, images: int) -> Estimates:
    with quiet(), private_randomness(0):
        parameters = sum(parameter.numel() for parameter in build_plain_model(cfg).parameters())
        seconds = _step_seconds(cfg, _uncached_share(recipe, images)) * recipe.steps(images)
    return Estimates(parameters, image_ms(cfg, recipe) if extras.has('export') else None, seconds)


def image_ms(cfg: Config, recipe: Recipe) -> float:
    """The usual file's latency on the largest training image, with its resize and all its tiles."""
    from ..deploy.export import graph, latency
    from ..deploy.predictors.onnx_predictor import predictor_for

    with quiet(), private_randomness(0):
        model = build_plain_model(cfg).eval()
        facts = ModelFacts(cfg.classes, recipe.has_masks, window=window_of(pipeline_of(cfg)))
        trained = Trained(model, cfg, facts)
        if not recipe.has_masks:
            model.bbox_head.apply(_find_nothing)
        exported = graph.whole_graph(trained)
    predictor = predictor_for(exported.SerializeToString(), threads=1)
    image = np.ones((*recipe.objects.largest_size[::-1], 3), np.float32 if facts.window else np.uint8)
    return latency.milliseconds([lambda: predictor.run(image)])[0]


def _find_nothing(layer: torch.nn.Module) -> None:
    """At random, a head would find thousands of boxes, and NMS would take longer than it ever will."""
    if isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
        torch.nn.init.constant_(layer.bias, -10)


def _uncached_share(recipe: Recipe, images: int) -> float:
    """Of the training images, which the run must decode each time."""
    channels = 4 if recipe.has_masks else 3
    return max(0, 1 - MAX_BYTES / (images * channels * math.prod(recipe.size)))


def _step_seconds(cfg: Config, uncached_share: float) -> float:
    model = ExpandWrapper(cfg.model, cfg.expand).to(get_device())
    model.init_weights()
    lay_out(model, cfg)
    optimizer = build_optim_wrapper(model, dict(fitted_optimizer(cfg.optim_wrapper)))
    MessageHub.get_current_instance().update_info_dict({'epoch': 0, 'iter': 0})  # Some heads read these.
    loader = Runner.build_dataloader({**cfg.train_dataloader, 'num_workers': 0, 'persistent_workers': False})
    start = time.perf_counter()
    (batch,) = random_batches(loader, 1)
    loading = (
        (time.perf_counter() - start) * uncached_share / (fitted_loader(cfg.train_dataloader).get('num_workers') or 1)
    )
    seconds = []
    for _ in range(TIMED_STEPS):
        start = time.perf_counter()
        float(model.train_step(copy.deepcopy(batch), optimizer)['loss'])  # Reading the loss waits for a GPU.
        seconds.append(time.perf_counter() - start)
    return min(seconds) + loading
