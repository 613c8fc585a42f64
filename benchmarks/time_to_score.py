"""How soon CK, AdamW and Muon reach the plain run's final val score: shortened schedules, end to end through train.py.

Each call adds one config's rows to the table, and draws all configs in it.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from matplotlib.figure import Figure
from mmengine.config import Config

from expand_mm.studies.comparison.metrics import choose_metrics, in_points

ROOT = Path(__file__).resolve().parents[1]


def train(config: Path, options: list[str], share: float, work_dir: Path) -> tuple[float, float]:
    """The seconds from the start of the process to its end, on one thread, and the final val score."""
    loop = Config.fromfile(config).train_cfg
    unit = 'max_epochs' if 'max_epochs' in loop else 'max_iters'
    length = round(loop[unit] * share)
    options = [*options, f'train_cfg.{unit}={length}', f'train_cfg.val_interval={length}', 'randomness.seed=0']
    (ROOT / work_dir).mkdir(parents=True, exist_ok=True)
    child = ROOT / work_dir / 'run.py'
    child.write_text(f"_base_ = {str(config.resolve())!r}\ncustom_imports = dict(imports=['benchmarks.muon'])\n")
    command = [sys.executable, 'tools/train.py', str(child), '--work-dir', str(work_dir), '--cfg-options', *options]
    start = time.perf_counter()
    subprocess.run(command, cwd=ROOT, env={**os.environ, 'OMP_NUM_THREADS': '1'}, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    scores = in_points(json.loads(max(child.parent.glob('*/vis_data/scalars.json')).read_text().splitlines()[-1]))
    return seconds, scores[choose_metrics(scores, None)[0]]


def optimizer(kind: str, lr: float, *more: str) -> list[str]:
    options = ('_delete_=True', f'type={kind}', f'lr={lr}', 'weight_decay=0.05', *more)
    return [f'optim_wrapper.optimizer.{option}' for option in options]


def plot(rows: list[list[str]], path: Path) -> None:
    configs = list(dict.fromkeys(row[0] for row in rows))
    figure = Figure(figsize=(4.5 * len(configs), 3.4), layout='constrained')
    for axes, config in zip(figure.subplots(1, len(configs), squeeze=False)[0], configs):
        for arm in dict.fromkeys(row[1] for row in rows):
            points = sorted((float(row[3]), float(row[4])) for row in rows if row[:2] == [config, arm])
            axes.plot(*zip(*points), marker='o', label=arm)
            if arm == 'plain':
                axes.axhline(points[-1][1], linestyle=':')
        axes.set(title=config, xlabel='seconds, end to end', ylabel='final val score', xlim=(0, None))
        axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', help='a plain config, such as voc_small/resnet')
    parser.add_argument('--shares', nargs='+', type=float, default=[1 / 6, 1 / 4, 1 / 3, 1 / 2], help='of the schedule')
    parser.add_argument('--other-shares', nargs='+', type=float, help='for the arms with another optimizer')
    parser.add_argument('--muon-lr', type=float, default=0.01)
    parser.add_argument('--adamw-lr', type=float, default=0.01)
    parser.add_argument('--plain-adamw-lr', type=float, default=0.01)
    parser.add_argument('--plain-adamw-shares', nargs='+', type=float, default=[1 / 2, 3 / 4, 1])
    parser.add_argument('--table', type=Path, default=Path('work_dirs/time_to_score.csv'))
    args = parser.parse_args()
    others = args.other_shares or args.shares
    arms = {
        'plain': ([], [1]),
        'CK': (['expand.type=CK'], args.shares),
        'CK with AdamW': (['expand.type=CK', *optimizer('AdamW', args.adamw_lr, 'foreach=True')], others),
        'AdamW': (optimizer('AdamW', args.plain_adamw_lr, 'foreach=True'), args.plain_adamw_shares),
        'Muon': (optimizer('Muon', args.muon_lr), others),
    }
    config = ROOT / f'configs/{args.config}.py'
    goal = 0.0
    rows = []
    for arm, (options, shares) in arms.items():
        for share in sorted(shares):
            seconds, score = train(config, options, share, Path('work_dirs/time_to_score', args.config, arm))
            rows.append([args.config, arm, f'{share:.3g}', f'{seconds:.1f}', f'{score:.2f}'])
            print(*rows[-1], flush=True)
            goal = score if arm == 'plain' else goal
            if score >= goal:
                break
    with open(args.table, 'a+', newline='') as file:
        header = [['config', 'arm', 'share of the schedule', 'seconds', 'val score']] * (not file.tell())
        csv.writer(file, lineterminator='\n').writerows(header + rows)
        file.seek(0)
        plot(list(csv.reader(file))[1:], args.table.with_suffix('.png'))


if __name__ == '__main__':
    main()
