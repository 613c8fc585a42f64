"""Expand one model of each family that mmdet and mmseg ship, and check its start, its steps and its merge."""

from __future__ import annotations

import argparse
import collections
import csv
from pathlib import Path

from ..plugin.settings.options import parse_options
from ..stock import installed_libraries
from ..studies.sweep.family import Verdict, check_family
from ..studies.sweep.stock_models import families
from ..support.errors import ExpandError, suggest
from ..support.quiet import quiet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('families', nargs='*', help='such as mmdet/yolox, or mmseg for all of its own (default: all)')
    parser.add_argument('--type', default='CK+FC', help='the expand.type to check (default: CK+FC)')
    parser.add_argument('-r', type=float, default=4, help='the expand.r to check (default: 4)')
    parser.add_argument(
        '--init', choices=['preserve', 'paper'], default='preserve', help='the expand.init to check (default: preserve)'
    )
    parser.add_argument(
        '--out',
        type=Path,
        default=Path('work_dirs/sweep.csv'),
        help='the CSV file to write, with a row for each family',
    )


def run(args: argparse.Namespace) -> None:
    setting = {'type': args.type, 'r': args.r, 'init': args.init}
    parse_options(setting)
    known = [f'{library}/{family}' for library in installed_libraries() for family in families(library)]
    for name in args.families:
        if name not in known and name not in installed_libraries():
            raise ExpandError(f'{name} is not a family. {suggest(name, known)}')
    chosen = [name for name in known if not args.families or {name, name.split('/')[0]} & set(args.families)]
    counts: collections.Counter[str] = collections.Counter()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with open(args.out, 'w', newline='', encoding='utf-8', buffering=1) as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(Verdict._fields)
        for index, name in enumerate(chosen, 1):
            library, family = name.split('/')
            with quiet():
                verdict = check_family(library, family, setting)
            writer.writerow(verdict)
            counts[verdict.status] += 1
            print(f'[{index}/{len(chosen)}] {name}: {verdict.status}: {verdict.detail}', flush=True)
    print(', '.join(f'{count} {status}' for status, count in counts.items()) + f'; rows in {args.out}')
    if counts['FAILED']:
        raise ExpandError(f'{counts["FAILED"]} families failed')
