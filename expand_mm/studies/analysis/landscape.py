"""The loss on a plane through a trained model, along two filter-normalised random directions."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.utils import track_iter_progress
from torch import Tensor, nn

from ...algebra.compose import compose
from ...support.randomness import private_randomness
from .probing import training_loss

NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm)
LEVELS = 16


def coordinates(grid: int) -> np.ndarray:
    return np.linspace(-1, 1, grid)


def direction(weight: Tensor, generator: torch.Generator) -> Tensor:
    """A random direction in which each filter is as long as the weight's own."""
    noise = torch.randn(weight.shape, generator=generator).to(weight).flatten(1)
    return (noise * (weight.flatten(1).norm(dim=1) / noise.norm(dim=1))[:, None]).view(weight.shape)


@torch.no_grad()
def loss_surface(
    model: Any, chains: Mapping[str, list[Tensor]], batches: Sequence[Any], grid: int, seed: int
) -> np.ndarray:
    """The mean loss at each point; rows follow the second direction, and columns the first.

    ``model`` is plain, and holds the checkpoint's weights. Where ``chains`` has a weight's factors,
    those are moved instead of it. The weights are put back afterwards.
    """
    model.train()  # Some heads compute their losses in training mode only.
    for module in model.modules():
        if isinstance(module, (*NORMS, nn.modules.dropout._DropoutNd)) or hasattr(module, 'drop_prob'):
            module.eval()
    fixed = {parameter for module in model.modules() if isinstance(module, NORMS) for parameter in module.parameters()}
    generator = torch.Generator().manual_seed(seed)
    planes = {}
    for name, weight in model.named_parameters():
        if weight.ndim > 1 and weight not in fixed and name.endswith('weight'):
            centres = [factor.to(weight) for factor in chains.get(name, [])] or [weight.clone()]
            planes[weight] = [(at, direction(at, generator), direction(at, generator)) for at in centres]

    def move(x: float, y: float) -> None:
        for weight, plane in planes.items():
            moved = [centre + x * first + y * second for centre, first, second in plane]
            weight.copy_(compose(moved) if len(moved) > 1 else moved[0])

    losses = []
    for y, x in track_iter_progress(list(itertools.product(coordinates(grid).tolist(), repeat=2))):
        move(x, y)
        with private_randomness(seed):  # Samplers inside heads must pick alike at every point.
            losses.append(np.mean([float(training_loss(model, copy.deepcopy(batch))) for batch in batches]))
    move(0, 0)
    return np.array(losses).reshape(grid, grid)


def plot_surfaces(surfaces: Sequence[np.ndarray], titles: Sequence[str], path: Path) -> None:
    """Side by side on the same levels, spaced by equal ratios. Points with no finite loss stay white."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    values = np.concatenate([surface[np.isfinite(surface) & (surface > 0)] for surface in surfaces])
    low = values.min(initial=np.inf) if len(values) else 1.0
    # The corners can be astronomically high, which would leave no level for the basin.
    levels = np.geomspace(low, np.clip(values.max(initial=0), low * 1.001, low * 100), LEVELS)
    figure = Figure(figsize=(3.4 * len(surfaces) + 1, 3.6), layout='constrained')
    panels = figure.subplots(1, len(surfaces), squeeze=False, sharey=True)[0]
    for axes, surface, title in zip(panels, surfaces, titles):
        axis = coordinates(len(surface))
        filled = axes.contourf(axis, axis, np.ma.masked_invalid(surface), levels, norm=LogNorm(), extend='max')
        axes.set_aspect('equal')
        axes.set_title(title, fontsize='small', parse_math=False)
    figure.colorbar(filled, ax=list(panels), label='training loss', format='%.3g')
    figure.savefig(path, dpi=90)
