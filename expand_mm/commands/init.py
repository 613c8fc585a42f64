"""Write an expanded config for a folder of labelled images: VOC, COCO, YOLO, LabelMe, CVAT, CSV or masks."""

from __future__ import annotations

import argparse
import dataclasses
import re
import shlex
from pathlib import Path

from mmengine.config import Config

from ..data.datasets import enter_scope
from ..data.leaks import note_leaks
from ..data.record import Size
from ..formats.folder import Selection
from ..formats.known import FORMATS
from ..plugin.settings.project import Project
from ..plugin.settings.reading import load_config
from ..starter import estimates, preview, storing, summary, writing
from ..starter.choosing import Chooser
from ..starter.continuing import Continued
from ..starter.folders.earlier import EarlierSplit
from ..starter.folders.reading import Understood, understand
from ..starter.folders.splitting import SPLITS
from ..starter.folders.wishes import Wishes
from ..starter.recipe import Recipe
from ..starter.sizes import BOX_DIVISOR
from ..starter.start import Pretrained, Start
from ..starter.starters import STARTERS, starters_for
from ..starter.verifying import require_same_counts
from ..support.errors import ExpandError
from ..support.extras import require
from ..support.files import draft_in, write_text
from .arguments import positive_int, positive_number, refuse_existing

TASKS = ('boxes', 'masks')
SHORTEST_SIDE = 32
LONGEST_SIDE = 8192
# The options that a second reading of the folder must repeat.
REPEATED = (
    'model',
    'size',
    'epochs',
    'max_ms',
    'scratch',
    'weights',
    'from',
    'format',
    'task',
    'skip_faulty',
    'classes',
    'class_list',
    'keep_untrained',
    'learn_crowds',
    'ignore',
    'mask_values',
    *SPLITS,
    'draw_split',
)
# Those of them that are given once for each value.
APPENDED = ('images', 'labels')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folder', type=Path, help='the labelled images; nothing is written there')
    parser.add_argument('--out', type=Path, required=True, help='the config; its labels go beside it in NAME_splits')
    parser.add_argument('--force', action='store_true', help='replace the config and its labels, and keep the split')
    model = parser.add_argument_group('model')
    model.add_argument(
        '--model', choices=STARTERS, help='the network to train (default: mobilenet, or mobilenet_seg for masks)'
    )
    size = model.add_mutually_exclusive_group()
    size.add_argument('--size', metavar='WxH', help='what images are scaled to fit in (default: as the objects need)')
    size.add_argument(
        '--max-ms',
        type=positive_number,
        metavar='MS',
        help='choose a model and size that take at most this for an image',
    )
    model.add_argument(
        '--epochs', type=positive_int, help='how long to train (default: up to about ten minutes on one thread)'
    )
    start = model.add_mutually_exclusive_group()
    start.add_argument('--scratch', action='store_true', help='start from random weights, with no download')
    start.add_argument('--weights', type=_file, metavar='FILE', help="the backbone's weights, with no download")
    start.add_argument(
        '--from', type=_file, metavar='OLD.pth', help='go on from this model, with more images or classes'
    )
    _add_folder_arguments(parser)


def _add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    files = parser.add_argument_group('files')
    for name in APPENDED:
        files.add_argument(
            f'--{name}',
            action='append',
            default=[],
            metavar='GLOB',
            help=f'take only these {name}: a subfolder, a file or a quoted pattern; repeat it for more',
        )
    files.add_argument('--format', choices=FORMATS, help='which labels to take, if the folder has several kinds')
    files.add_argument('--skip-faulty', action='store_true', help='leave out images whose files have faults')
    labels = parser.add_argument_group('labels')
    labels.add_argument('--task', choices=TASKS, help='what to make of polygons (default: boxes)')
    labels.add_argument('--classes', nargs='+', help="the classes to keep, or a name for each of the masks' values")
    labels.add_argument('--class-list', metavar='FILE', help='the file that lists the classes, or none')
    labels.add_argument(
        '--ignore', nargs='+', default=[], help='classes to leave out; for masks, their values: 11, or 0,0,64'
    )
    labels.add_argument('--keep-untrained', action='store_true', help='keep classes that no training image shows')
    labels.add_argument('--learn-crowds', action='store_true', help='learn and score crowds and difficult objects too')
    labels.add_argument('--mask-values', choices=['classes', 'instances'], help='what the values of the masks number')
    split = parser.add_argument_group('split')
    for name in SPLITS:
        split.add_argument(
            f'--{name}', nargs='+', default=[], metavar='PATH', help=f'the subfolders or list files for {name}'
        )
    split.add_argument('--draw-split', action='store_true', help="pool all images, whatever the folder's names say")
    split.add_argument('--seed', type=int, help='draws the split anew, where the folder has none')


def run(args: argparse.Namespace) -> None:
    root = args.folder.expanduser().resolve()
    out = args.out.expanduser().resolve()
    stored = out.with_name(f'{out.stem}_splits')
    _check_places(args, root, out, stored)
    size = _size(args.size) if args.size else None
    old = _earlier_model(args)
    earlier = _earlier_split(args, stored, old)
    wishes = _wishes(args, earlier.seed, old)
    project = storing.project_for(stored, root, args.folder.expanduser())

    out.parent.mkdir(parents=True, exist_ok=True)
    with draft_in(out.parent) as draft:
        store = storing.Store(draft, root)
        understood = understand(root, wishes, earlier, store.keep_mask)
        if old:
            understood = old.adapted(understood, has_split=bool(earlier.by_name) or args.seed is not None)
        store.keep_splits(understood)
        store.keep_account(understood)
        store.keep_manifest(understood, _command(args, root, out), wishes.seed, earlier.by_digest, project.id)
        recipe = _recipe(args, Chooser(understood, store, args.epochs), size, old, project)
        start = old or _start(args, recipe)
        cfg = _draft_config(understood, recipe, start, store, project)
        require_same_counts(cfg, understood)
        start.write(recipe.settings, store.draft)
        preview.write_preview(cfg, store.draft / storing.PREVIEW)  # That also shows that the stored labels load.
        costs = estimates.estimate(cfg, recipe, len(understood.splits['train']))
        store.publish(stored)
    write_text(out, writing.config_for(understood, recipe, start, project, out.parent))

    facts = understood.facts
    findings = understood.folder.findings
    note_leaks({name: {s.image: facts[s.image] for s in part} for name, part in understood.splits.items()}, findings)
    print(*summary.describe(understood, recipe, wishes.seed, args.out.with_name(stored.name) / storing.FILES), sep='\n')
    print(*summary.describe_costs(recipe, start, costs), *findings.remarks(), sep='\n')
    print(f'Wrote {args.out} and {stored.name}. Look at {args.out.with_name(stored.name) / storing.PREVIEW}')
    print(f'Next: expand-mm train {shlex.quote(str(args.out))}')


def _file(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _check_places(args: argparse.Namespace, root: Path, out: Path, stored: Path) -> None:
    if out.suffix != '.py':
        raise ExpandError(f'--out must end in .py; got {args.out}')
    if out.is_relative_to(root) or stored.resolve().is_relative_to(root) or root.is_relative_to(stored.resolve()):
        raise ExpandError(f'{args.out} would write in {args.folder}, which is never written to. Choose another place')
    refuse_existing([out, stored], args.force)
    storing.require_ours(stored)


def _earlier_model(args: argparse.Namespace) -> Continued | None:
    path = getattr(args, 'from')
    if path is None:
        return None
    if args.model or args.max_ms:
        raise ExpandError('--from keeps the earlier model, which rules out --model and --max-ms')
    return Continued(path)


def _earlier_split(args: argparse.Namespace, stored: Path, old: Continued | None) -> EarlierSplit:
    earlier = EarlierSplit.stored_in(stored)
    if old:
        earlier = old.split().over(earlier)
    if args.seed not in (None, earlier.seed):
        return EarlierSplit(args.seed, {}, {})
    return earlier


def _wishes(args: argparse.Namespace, seed: int, old: Continued | None) -> Wishes:
    starter = old.starter if old else STARTERS.get(args.model)
    if starter and args.task not in (None, starter.task):
        raise ExpandError(f'the model is for {starter.task}, which does not fit --task {args.task}')
    if starter and args.weights and not starter.is_pretrained:
        raise ExpandError(f'--weights is for the mobilenet models. {starter.name} starts from random weights')
    split_places = {name: getattr(args, name) for name in SPLITS}
    if args.draw_split and any(split_places.values()):
        raise ExpandError('--draw-split rules out --train, --val and --test')
    return Wishes(
        selection=Selection(args.images, args.labels),
        skip_faulty=args.skip_faulty,
        format=args.format,
        task=starter.task if starter else args.task,
        classes=args.classes,
        class_list=args.class_list,
        ignore=args.ignore,
        keep_untrained=args.keep_untrained,
        learn_crowds=args.learn_crowds,
        mask_values=args.mask_values,
        split_places=split_places,
        draw_split=args.draw_split,
        seed=seed,
        known_classes=old.classes if old else (),
        known_split=old.split() if old else None,
    )


def _size(text: str) -> Size:
    match = re.fullmatch(r'\s*(\d+)\s*[xX\u00d7*,]\s*(\d+)\s*', text)
    if not match or not all(SHORTEST_SIDE <= int(side) <= LONGEST_SIDE for side in match.groups()):
        raise ExpandError(
            f'--size takes a width and a height of {SHORTEST_SIDE} to {LONGEST_SIDE}, such as 320x256; got {text}'
        )
    return int(match[1]), int(match[2])


def _recipe(
    args: argparse.Namespace, chooser: Chooser, size: Size | None, old: Continued | None, project: Project
) -> Recipe:
    task = chooser.understood.task
    if size and task == 'boxes' and any(side % BOX_DIVISOR or side == BOX_DIVISOR for side in size):
        raise ExpandError(f"--size: a detector's sides must be multiples of {BOX_DIVISOR}, from {2 * BOX_DIVISOR}")
    if old:
        return chooser.recipe(old.starter, old.settings(), size or old.size)
    starters = [STARTERS[args.model]] if args.model else starters_for(task)
    if not args.max_ms:
        return chooser.recipe(starters[0], starters[0].settings(), size)
    require('export')

    def image_ms(recipe: Recipe) -> float:
        cfg = _draft_config(chooser.understood, recipe, Start(), chooser.store, project)
        return estimates.image_ms(cfg, recipe)

    return chooser.within(args.max_ms, starters, image_ms)


def _start(args: argparse.Namespace, recipe: Recipe) -> Start:
    if args.scratch or not recipe.starter.is_pretrained:
        return Start()
    return Pretrained(recipe.settings['model']['backbone']['name'], args.weights)


def _draft_config(
    understood: Understood, recipe: Recipe, start: Start, store: storing.Store, project: Project
) -> Config:
    path = store.draft / 'config.py'
    drafted = dataclasses.replace(project, splits=str(store.draft), images_from_config=project.images)
    write_text(path, writing.config_for(understood, recipe, start, drafted, store.draft))
    cfg = load_config(str(path))
    enter_scope(cfg)
    return cfg


def _command(args: argparse.Namespace, root: Path, out: Path) -> str:
    words = ['expand-mm', 'init', str(root), '--out', str(out), '--force']
    for name in REPEATED:
        value = getattr(args, name)
        if not value:
            continue
        words.append('--' + name.replace('_', '-'))
        if value is not True:
            words += map(str, value if isinstance(value, list) else [value])
    for name in APPENDED:
        for value in getattr(args, name):
            words += [f'--{name}', value]
    return shlex.join(words)
