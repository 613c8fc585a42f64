"""What ``init`` has understood, in words."""

from __future__ import annotations

import math
from pathlib import Path

import torch

from ..data import ceiling
from ..formats.known import FORMATS
from ..images.masks import IGNORED
from ..support.tables import format_table
from .estimates import Estimates
from .folders.reading import Understood
from .mirroring import handed_classes
from .recipe import Recipe
from .sizes import Boxes
from .start import Start
from .writing import NO_MIRRORING


def describe(understood: Understood, recipe: Recipe, seed: int, files: Path) -> list[str]:
    lines = [f'Format: {FORMATS[understood.format].title}, read as {understood.task}']
    shapes = (shape for sample in understood.splits['train'] for shape in sample.shapes)
    if understood.task == 'boxes' and any(shape.region for shape in shapes):
        lines[0] += '; --task masks would fill their outlines'
    if window := understood.window:
        depth = next(iter(understood.facts.values())).depth
        high = window.low + 255 * window.step
        lines.append(f'Images: {depth}. The model sees {window.low:g} as black and {high:g} as white')
    origin = f'{" and ".join(understood.drawn)} drawn with seed {seed}' if understood.drawn else "the folder's own"
    return [
        *lines,
        f'Split: {origin}',
        *understood.summaries,
        *_account(understood, files),
        '',
        _class_table(understood),
        '',
        _size(recipe),
        ceiling.describe(recipe.objects.ceiling(recipe.size), recipe.has_masks),
        _augmentation(understood, recipe),
    ]


def describe_costs(recipe: Recipe, start: Start, estimates: Estimates) -> list[str]:
    lines = [
        f'Model: {recipe.starter.name}, with {estimates.parameters:,} parameters. It starts from {start.description}'
    ]
    if estimates.image_ms is not None:
        width, height = recipe.objects.largest_size
        lines.append(f'ONNX latency here, at {width}x{height} on one thread: {estimates.image_ms:.1f} ms an image')
    place = 'the GPU, in mixed precision' if recipe.on_gpu else f'the CPU (threads: {torch.get_num_threads()})'
    minutes = math.ceil(estimates.training_seconds / 60)
    return [*lines, f'Training: {recipe.epochs} epochs, in about {minutes} min on {place}']


def _account(understood: Understood, files: Path) -> list[str]:
    account = understood.account
    lines = []
    if understood.task == 'boxes':
        shapes = (shape for part in understood.splits.values() for sample in part for shape in sample.shapes)
        if marked := sum(not shape.counts for shape in shapes):
            lines.append(f'{marked:,} more boxes are marked as crowds or as difficult, and are not learned or scored')
    total = len(account.used) + len(account.unused)
    rest = ' Not used:' if account.unused else ''
    return [*lines, f'Files: {len(account.used):,} of {total:,} are used; {files} lists each.{rest}', *account.totals()]


def _size(recipe: Recipe) -> str:
    line = f'Size: {recipe.size[0]}x{recipe.size[1]}'
    if recipe.tiles:
        line += f', in {recipe.tiles} tiles of {recipe.starter.tile}x{recipe.starter.tile}'
    if isinstance(recipe.objects, Boxes):
        pixels = recipe.objects.smallest_class(recipe.size)
        line += f". There, the smallest class's boxes measure about {pixels:.0f} pixels"
    return line


def _augmentation(understood: Understood, recipe: Recipe) -> str:
    moves = f'random crops of {recipe.crop[0]}x{recipe.crop[1]}' if recipe.crop else 'random shifts'
    if not recipe.tiles:
        moves += ' and zooms'
    if handed := handed_classes(understood.labels.classes):
        return f'Augmentation: {moves}. Images are not mirrored, because of the class {handed[0]!r}'
    return (
        f'Augmentation: {moves}, and mirroring from left to right. '
        f'If that changes a class, add {NO_MIRRORING} to the config'
    )


def _class_table(understood: Understood) -> str:
    labels = understood.labels
    totals = {split: labels.total(samples) for split, samples in understood.splits.items()}
    unit = 'pixels' if understood.task == 'masks' else 'boxes'
    rows = [['label', 'class', 'in the masks', *(f'{split} {unit}' for split in totals)]]
    for label, name in enumerate(labels.classes):
        rows.append([str(label), name, _values_of(label, understood), *(f'{each[name]:,}' for each in totals.values())])
    if IGNORED in labels.values.values():
        rows.append([str(IGNORED), '(ignored)', _values_of(IGNORED, understood), *[''] * len(totals)])
    if not labels.values:
        rows = [[*row[:2], *row[3:]] for row in rows]
    return format_table(rows)


def _values_of(label: int, understood: Understood) -> str:
    values = [str(value).replace(' ', '') for value, own in understood.labels.values.items() if own == label]
    is_rest = not values and any(
        understood.labels.classes[label] in each for each in understood.labels.shown_by.values()
    )
    return 'all others' if is_rest else ' '.join(values)
