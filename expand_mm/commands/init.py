"""Write a short, expanded config for a folder of labelled images: VOC, COCO, YOLO, LabelMe, CVAT or masks."""

from __future__ import annotations

import argparse
import re
import shlex
import tempfile
from pathlib import Path

from ..data.findings import Findings
from ..data.leaks import note_leaks
from ..data.mask_files import Value, as_value
from ..data.record import Size
from ..errors import ExpandError
from ..files import write_text
from ..folders.earlier import EarlierSplit
from ..folders.folder import Folder
from ..folders.formats import FORMATS
from ..folders.reading import Understood, Wishes, understand
from ..folders.splitting import SPLITS
from ..starter import preview, recipe, storing, summary, writing
from .common import enter_scope, load_config, positive_int

MODELS = {'boxes': writing.DETECTORS, 'masks': writing.SEGMENTORS}
LONGEST_SIDE = 8192
# The options that a second reading of the folder must repeat.
REPEATED = (
    'model',
    'size',
    'epochs',
    'format',
    'task',
    'labels',
    'classes',
    'ignore',
    'mask_values',
    *SPLITS,
    'draw_split',
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folder', type=Path, help='it is only read')
    parser.add_argument('--out', type=Path, required=True, help='the config; its labels go beside it in NAME_splits')
    parser.add_argument('--model', choices=[*writing.DETECTORS, *writing.SEGMENTORS], help='default: resnet or unet')
    parser.add_argument('--force', action='store_true', help='replace the config and its labels, and keep the split')
    parser.add_argument('--size', metavar='WxH', help='what images are scaled to (default: as the objects need)')
    parser.add_argument('--epochs', type=positive_int, help='default: about 12,000 images, and at least 20')
    labels = parser.add_argument_group('labels')
    labels.add_argument('--task', choices=MODELS, help='what to make of polygons (default: boxes)')
    labels.add_argument('--format', choices=FORMATS, help='which labels to take, if the folder has several kinds')
    labels.add_argument('--labels', type=Path, metavar='PATH', help='take only the labels in this subfolder or file')
    labels.add_argument('--classes', nargs='+', help="the classes to keep, or a name for each of the masks' values")
    labels.add_argument('--ignore', nargs='+', type=pixel, default=[], help='mask values of no class: 11, or 0,0,64')
    labels.add_argument('--mask-values', choices=['classes', 'instances'], help='what the values of the masks number')
    split = parser.add_argument_group('split')
    for name in SPLITS:
        split.add_argument(f'--{name}', nargs='+', default=[], metavar='DIR', help=f'subfolders that are for {name}')
    split.add_argument('--draw-split', action='store_true', help="pool all images, whatever the folder's names say")
    split.add_argument('--seed', type=int, help='draws the split anew, where the folder has none')


def run(args: argparse.Namespace) -> None:
    root = args.folder.expanduser().resolve()
    out = args.out.expanduser().resolve()
    stored = out.with_name(f'{out.stem}_splits')
    _check_places(args, root, out, stored)
    size = _size(args.size) if args.size else None
    earlier = EarlierSplit.stored_in(stored)
    if args.seed not in (None, earlier.seed):
        earlier = EarlierSplit(args.seed, {}, {})
    findings = Findings()
    folder = Folder(root, findings, args.labels)
    wishes = _wishes(args, earlier.seed)

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.expand_mm_', dir=out.parent) as draft:
        store = storing.Store(Path(draft), folder)
        understood = understand(folder, wishes, earlier, store.keep_mask)
        model = args.model or MODELS[understood.task][0]
        chosen = _recipe(understood, store, size, args.epochs)
        store.keep_splits(understood)
        store.keep_manifest(understood, _command(args, root, out), wishes.seed, earlier.by_digest)
        _preview(understood, chosen, model, root, store.draft)
        store.publish(stored)
    write_text(out, writing.config_for(understood, chosen, model, root, stored))

    facts = understood.facts
    note_leaks({name: {s.image: facts[s.image] for s in part} for name, part in understood.splits.items()}, findings)
    print(*summary.describe(understood, chosen, wishes.seed), *findings.remarks(), sep='\n')
    print(f'Wrote {args.out} and {stored.name}. Look at {args.out.with_name(stored.name) / storing.PREVIEW}')
    print(f'Next: expand-mm train {shlex.quote(str(args.out))}')


def pixel(text: str) -> Value:
    parts = [int(part) for part in text.split(',')]
    if len(parts) not in (1, 3):
        raise ValueError(text)
    return as_value(parts)


def _check_places(args: argparse.Namespace, root: Path, out: Path, stored: Path) -> None:
    if out.suffix != '.py':
        raise ExpandError(f'--out must end in .py; got {args.out}')
    if out.is_relative_to(root) or stored.resolve().is_relative_to(root) or root.is_relative_to(stored.resolve()):
        raise ExpandError(f'{args.out} would write in {args.folder}, which is never written to. Choose another place')
    for path in (out, stored):
        if path.exists() and not args.force:
            raise ExpandError(f'{path} exists; pass --force to replace it')
    storing.require_ours(stored)


def _wishes(args: argparse.Namespace, seed: int) -> Wishes:
    task_of_model = next((task for task, models in MODELS.items() if args.model in models), None)
    if args.task and task_of_model not in (None, args.task):
        raise ExpandError(f'--model {args.model} does not fit --task {args.task}. Choose from {MODELS[args.task]}')
    split_folders = {name: getattr(args, name) for name in SPLITS}
    if args.draw_split and any(split_folders.values()):
        raise ExpandError('--draw-split rules out --train, --val and --test')
    return Wishes(
        format=args.format,
        task=args.task or task_of_model,
        classes=args.classes,
        ignore=args.ignore,
        mask_values=args.mask_values,
        split_folders=split_folders,
        draw_split=args.draw_split,
        seed=seed,
    )


def _size(text: str) -> Size:
    match = re.fullmatch(r'\s*(\d+)\s*[xX\u00d7*,]\s*(\d+)\s*', text)
    if not match or not all(0 < int(side) <= LONGEST_SIDE for side in match.groups()):
        raise ExpandError(f'--size takes a width and a height of up to {LONGEST_SIDE}, such as 320x256; got {text}')
    return int(match[1]), int(match[2])


def _recipe(understood: Understood, store: storing.Store, size: Size | None, epochs: int | None) -> recipe.Recipe:
    divisor = recipe.DIVISORS[understood.task]
    if size and any(side % divisor or side < 2 * divisor for side in size):
        raise ExpandError(f"--size: the model's strides need sides that are multiples of {divisor}, from {2 * divisor}")
    samples = understood.splits['train']
    if understood.task == 'masks':
        return recipe.for_masks(samples, store.some_masks(understood), size, epochs)
    return recipe.for_boxes(samples, understood.labels.classes, size, epochs)


def _preview(understood: Understood, chosen: recipe.Recipe, model: str, root: Path, draft: Path) -> None:
    """Through the config itself, which also shows that the stored labels load."""
    write_text(draft / 'config.py', writing.config_for(understood, chosen, model, root, draft))
    cfg = load_config(str(draft / 'config.py'))
    enter_scope(cfg)
    preview.write_preview(cfg, draft / storing.PREVIEW)


def _command(args: argparse.Namespace, root: Path, out: Path) -> str:
    words = ['expand-mm', 'init', str(root), '--out', str(out), '--force']
    for name in REPEATED:
        value = getattr(args, name)
        if not value:
            continue
        words.append('--' + name.replace('_', '-'))
        if value is not True:
            items = value if isinstance(value, list) else [value]
            words += [','.join(map(str, item)) if isinstance(item, tuple) else str(item) for item in items]
    return shlex.join(words)
