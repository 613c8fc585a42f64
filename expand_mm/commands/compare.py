"""Train a config plain and expanded over paired seeds, merge and score each run, and report the differences.

Run the same command again to carry on after an interruption.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, DictAction

from ..data.datasets import enter_scope
from ..plugin.settings.reading import load_config
from ..studies.comparison import report
from ..studies.comparison.curves import plot_curves
from ..studies.comparison.metrics import choose_metrics
from ..studies.comparison.rows import row_of
from ..studies.comparison.runs import Run
from ..studies.comparison.variants import PLAIN, is_plain, runs_of, start_of, variants_of
from ..studies.comparison.workers import run_all
from ..support.errors import ExpandError
from ..support.files import claim, set_aside, write_text
from .arguments import positive_int
from .common import add_check_argument, add_config_arguments, check_first

DIRECTIONS = {'higher': 1, 'lower': -1}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        '--expand',
        nargs='+',
        action='append',
        default=[],
        metavar='KEY=VALUE',
        help="a variant, such as: type=CL r=2; repeat for more (default: the config's own, or type=CK r=4)",
    )
    parser.add_argument(
        '--variant',
        nargs=2,
        action='append',
        default=[],
        metavar=('NAME', 'CONFIG'),
        help='a whole config as a variant',
    )
    parser.add_argument('--plain-only', action='store_true', help='train no variant, to tune the learning rate first')
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2], help='the seeds (default: 0 1 2)')
    parser.add_argument('--lrs', nargs='+', type=float, help="learning rates (default: the config's)")
    parser.add_argument('--corrupt', nargs='+', type=float, default=[0.0], help='shares of wrong training labels')
    parser.add_argument('--split', choices=['val', 'test'], default='val', help='choose on val; report test once')
    parser.add_argument('--metric', help='the metric to compare on (default: mAP or mIoU)')
    parser.add_argument('--better', choices=DIRECTIONS, help="which way is better, if the metric's name does not say")
    parser.add_argument(
        '--jobs', type=positive_int, help='runs side by side (default: one for each GPU, or 2 on a CPU)'
    )
    parser.add_argument('--threads', type=positive_int, help='threads for each run (default: an equal share)')
    add_check_argument(parser)
    parser.add_argument(
        '--work-dir',
        type=Path,
        help="where the runs and the table go (default: work_dirs/compare_ and the config's name)",
    )


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args.config, args.cfg_options)
    _check(args, cfg)
    enter_scope(cfg)
    settings = [_setting(words) for words in args.expand]
    others = {name: load_config(path, args.cfg_options) for name, path in args.variant}
    if not (settings or others or args.plain_only):
        if is_plain(cfg):
            settings = [{'type': 'CK', 'r': 4}]
        else:
            others = {'as configured': cfg}
    folder = args.work_dir or Path('work_dirs', f'compare_{Path(args.config).stem}')
    variants = variants_of(cfg, settings, others)
    runs = start_of(variants[PLAIN], folder / 'runs')
    runs += runs_of(variants, args.lrs, args.corrupt, args.seeds, folder / 'runs')
    if not args.skip_check:
        check_first(cfg, list(dict.fromkeys(['train', 'val', args.split])))
    jobs = args.jobs or torch.cuda.device_count() or 2
    with claim(folder):
        (folder / 'runs').mkdir(exist_ok=True)
        threads = args.threads or max(1, torch.get_num_threads() // jobs)
        run_all(runs, args.split, jobs, threads, cfg.get('default_scope'))
        _refuse_ignored_rates(runs)
        rows = [row_of(run, args.split) for run in runs]
        metrics = choose_metrics((key for row in rows for key in row.scores), args.metric)
        table = report.summary(rows, metrics, args.split, DIRECTIONS.get(args.better))
        text = f'{report.heading(args.config, variants[PLAIN], args.seeds)}\n\n{table}\n'
        _write(folder, {'table.md': text, 'rows.csv': report.rows_text(rows, metrics, args.split)})
        plot_curves(runs, metrics[0], folder / 'curves.png')
    print(f'Wrote table.md, rows.csv and curves.png in {folder}\n\n{text}', end='')
    if failed := [run for run, row in zip(runs, rows) if row.status == 'failed']:
        last = failed[0].log.read_text(errors='replace').strip().rpartition('\n')[2]
        raise ExpandError(f'{len(failed)} runs failed, and the same command tries them again. {failed[0].log}: {last}')


def _write(folder: Path, texts: dict[str, str]) -> None:
    paths = {folder / name: text for name, text in texts.items()}
    if any(path.exists() and path.read_bytes() != text.encode() for path, text in paths.items()):
        print(f'The earlier table is now in {set_aside(folder, [*paths, folder / "curves.png"])}')
    for path, text in paths.items():
        write_text(path, text)


def _refuse_ignored_rates(runs: list[Run]) -> None:
    """A scheduler or a constructor of the user's own may set the rate whatever the optimizer's config says."""
    seen: dict[tuple[str, float], float] = {}
    for run in runs:
        trained = run.training()
        if trained and not trained.diverged and seen.setdefault((run.variant, trained.rates), run.lr) != run.lr:
            raise ExpandError(
                f'--lrs has no effect on {run.variant}: its scheduler or constructor sets the rate itself'
            )


def _check(args: argparse.Namespace, cfg: Config) -> None:
    if not cfg.get(f'{args.split}_dataloader'):
        raise ExpandError(f'--split {args.split} needs a {args.split}_dataloader in the config')
    if not all(0 < lr < math.inf for lr in args.lrs or ()):
        raise ExpandError(f'--lrs must be positive; got {args.lrs}')
    if not all(0 <= share <= 1 for share in args.corrupt):
        raise ExpandError(f'--corrupt takes shares from 0 to 1; got {args.corrupt}')
    if not all(0 <= seed < 2**32 for seed in args.seeds):
        raise ExpandError(f'--seeds must be from 0 to 2**32 - 1; got {args.seeds}')
    if args.plain_only and (args.expand or args.variant):
        raise ExpandError('--plain-only rules out --expand and --variant')


def _setting(words: list[str]) -> dict[str, Any]:
    """Read ``type=CL r=2 act_cfg.type=ReLU`` as ``--cfg-options`` would. A bare first word is the type."""
    words = [part for word in words for part in word.split()]
    words[:1] = [word if '=' in word else f'type={word}' for word in words[:1]]
    if not all('=' in word for word in words):
        raise ExpandError(f'--expand takes KEY=VALUE pairs, such as type=CL r=2; got {" ".join(words)}')
    parsed = argparse.Namespace()
    DictAction([], 'options')(argparse.ArgumentParser(), parsed, words)
    setting = Config()
    setting.merge_from_dict(parsed.options)
    return setting.to_dict()
