"""Write a short, expanded config for a folder of images with VOC XML files, a COCO JSON file, or masks."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import Any

from ..data.checking import check_data
from ..data.findings import Findings
from ..errors import ExpandError
from ..files import write_text
from ..starter import labels, layouts, sources, splits, writing
from .common import enter_scope, load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('folder', type=Path, help='it is only read')
    parser.add_argument('--out', type=Path, required=True, help='the config; its split goes beside it in NAME_splits')
    parser.add_argument('--model', choices=[*writing.DETECTORS, *writing.SEGMENTORS], help='default: resnet or unet')
    parser.add_argument('--format', choices=layouts.FORMATS, help='which labels to take, if the folder has several')
    parser.add_argument('--classes', nargs='+', help="the classes to detect, or a name for each of the masks' values")
    parser.add_argument('--ignore', nargs='+', type=_pixel, default=[], help='mask values of no class: 11, or 0,0,64')
    parser.add_argument('--seed', type=int, default=0, help='draws the split where the folder has none')
    parser.add_argument('--force', action='store_true', help='replace the config and its split if they exist')


def run(args: argparse.Namespace) -> None:
    root, out = args.folder.expanduser().resolve(), args.out.expanduser().resolve()
    lists = out.with_name(f'{out.stem}_splits')
    if out.suffix != '.py':
        raise ExpandError(f'--out must end in .py; got {args.out}')
    if out.is_relative_to(root):
        raise ExpandError(f'{args.out} is inside {args.folder}, which is never written to. Choose a place outside it')
    for path in (path for path in (out, lists) if path.exists() and not args.force):
        raise ExpandError(f'{path} exists; pass --force to replace it')
    folder = layouts.Folder(root, findings := Findings(thorough=True))
    kind = folder.format(args.format)
    models = writing.SEGMENTORS if kind == 'masks' else writing.DETECTORS
    if args.model and args.model not in models:
        raise ExpandError(f'--model {args.model} does not fit {kind} labels. Choose from {", ".join(models)}')
    samples = folder.samples(kind)
    findings.raise_faults()
    parts, story = splits.divide(samples, folder, kind, args.seed)
    samples = [sample for part in parts.values() for sample in part]
    if kind == 'masks':
        found = labels.read_masks(samples, folder, args.classes, args.ignore)
    else:
        found = labels.read_boxes(samples, folder, args.classes)
    findings.raise_faults()

    lists.mkdir(parents=True, exist_ok=True)
    datasets: dict[str, list[dict[str, Any]]] = {split: [] for split in parts}
    for split, part in parts.items():
        coco = kind == 'coco'
        made = sources.coco_source(part, folder, found.label_of) if coco else sources.listed_sources(part, root, kind)
        for number, (settings, text) in enumerate(made):
            write_text(path := lists / f'{split}{number or ""}.{"json" if coco else "txt"}', text)
            datasets[split].append({**settings, 'ann_file': str(path)})
    write_text(out, writing.config_for(root, kind, args.model or models[0], found, datasets, len(parts['train'])))
    print(
        f'Wrote {args.out} and {lists.name}: {kind} labels, {story}.', f'Classes: {", ".join(found.classes)}', sep='\n'
    )
    if kind == 'coco':
        print(f'{lists.name} holds a copy of the boxes. After changing labels, run this again with --force.')
    enter_scope(cfg := load_config(str(out)))
    print(*findings.remarks(), *check_data(cfg, list(parts)), sep='\n')
    print(f'Next: expand-mm train {shlex.quote(str(args.out))}')


def _pixel(text: str) -> Any:
    parts = tuple(map(int, text.split(',')))
    return parts[0] if len(parts) == 1 else parts
