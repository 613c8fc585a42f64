"""Where composing starts to dominate: YOLO-LITE's step over the plain one's, by rate and batch size."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from matplotlib.figure import Figure

from expand_mm.tables import format_table

from .arms import YOLO_LITE, Arm
from .timing import parse_arguments, ratio, take_turns

BATCHES = (1, 4, 16, 64)
RATES = {'CK': (3, 4, 8), 'CL': (1, 2, 4, 8)}  # CK keeps a 3x3 weight only from r=3.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--out', type=Path, default=Path('work_dirs/rate_and_batch.png'))
    args = parse_arguments(parser, rounds=5)
    settings = {f'{scheme} r={r}': (scheme, r) for scheme, rates in RATES.items() for r in rates}
    ratios: dict[str, list[float]] = {name: [] for name in settings}
    for batch in BATCHES:
        load = dataclasses.replace(YOLO_LITE, batch=batch)
        steps = {
            name: Arm(load, args.device, args.amp, scheme, r, channels_last=True).train
            for name, (scheme, r) in {'plain': (None, 1), **settings}.items()
        }
        took = take_turns(steps, args.rounds, args.device)
        for name in settings:
            ratios[name].append(ratio(took[name], took['plain']))
    rows = [[name, *(f'{value:.2f}' for value in values)] for name, values in ratios.items()]
    print(format_table([['', *(f'batch {batch}' for batch in BATCHES)], *rows]))

    figure = Figure(figsize=(7, 4), layout='constrained')
    axes = figure.subplots()
    for name, values in ratios.items():
        axes.loglog(BATCHES, values, marker='o', linestyle='-' if name.startswith('CK') else '--', label=name)
    axes.minorticks_off()
    ticks = (1, 1.5, 2, 3, 5, 10, 20)
    axes.set_xticks(BATCHES, map(str, BATCHES))
    axes.set_yticks(ticks, map(str, ticks))
    axes.set(xlabel='batch size', ylabel='step time over the plain net', title='YOLO-LITE at 224², channels-last')
    axes.grid(alpha=0.3)
    axes.legend()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.out, dpi=90)


if __name__ == '__main__':
    main()
