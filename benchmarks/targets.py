"""The cost of expansion at r=4, as ratios of medians to the plain model, with 95% intervals."""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Iterator

import numpy as np
from mmengine.registry import MODELS, init_default_scope

import expand_mm
from expand_mm.tables import format_table

from .arms import RTMDET, UNET, YOLO_LITE, YOLOX, Arm, Workload
from .timing import Seconds, interval, parse_arguments, peak_bytes, ratio, take_turns

SCHEMES = ('CK', 'CL')
TWIN = 'plain again'  # A second plain model: its distance from 1 is the noise.
COLUMNS = (*SCHEMES, TWIN)
Rows = Iterator[list[str]]


def step_rows(load: Workload, args: argparse.Namespace) -> Rows:
    arm = functools.partial(Arm, load, args.device, args.amp)
    shipped = {scheme or 'plain': arm(scheme, channels_last=True) for scheme in (None, *SCHEMES)}
    shipped[TWIN] = arm(channels_last=True)
    steps = {name: each.train for name, each in shipped.items()}

    def row(measure: str, took: dict[str, Seconds], base: str = 'plain', prefix: str = '') -> list[str]:
        ratios = [_cell(took[prefix + name], took[base]) if prefix + name in took else '' for name in COLUMNS]
        return [str(load), measure, *ratios, f'{np.median(took[base]) * 1000:.0f} ms']

    if load.whole:  # These steps take seconds.
        yield row('train_step, both channels-last', take_turns(steps, max(3, args.rounds // 3), args.device))
        return
    stock = {f'stock {scheme or "plain"}': arm(scheme).train for scheme in (None, *SCHEMES)}
    took = take_turns({**steps, **stock}, args.rounds, args.device)
    yield row('step, both in the stock layout', took, 'stock plain', 'stock ')
    yield row('step, both channels-last', took)
    yield row('step as shipped, over stock', took, 'stock plain')

    took = take_turns({'chain': arm('CL', literal=True).train, 'CL': stock['stock CL']}, 3, args.device)
    yield [str(load), 'speed-up over the literal chain', '', f'{ratio(took["chain"], took["CL"]):.1f}', '', '']
    plain = peak_bytes(shipped['plain'])
    peaks = [f'{(peak_bytes(shipped[scheme]) - shipped[scheme].factor_bytes()) / plain:.2f}' for scheme in SCHEMES]
    yield [str(load), 'peak memory, less the factors', *peaks, '', f'{plain / 1e6:.0f} MB']
    inference = {name: each.infer for name, each in shipped.items()}
    yield row('inference, unmerged', take_turns(inference, 3 * args.rounds, args.device))


def _cell(seconds: Seconds, base: Seconds) -> str:
    low, high = interval(seconds, base)
    return f'{ratio(seconds, base):.3f} [{low:.2f}, {high:.2f}]'


def expansion_rows() -> Rows:
    init_default_scope('mmdet')
    for depth in (18, 50):
        seconds = []
        for scheme in SCHEMES:
            model = MODELS.build({'type': 'ResNet', 'depth': depth})
            start = time.perf_counter()
            expand_mm.expand(model, scheme, 4)
            seconds.append(f'{time.perf_counter() - start:.1f} s')
        yield [f'ResNet-{depth}', 'time to expand, on the CPU', *seconds, '', '']


def main() -> None:
    loads = {load.name: load for load in (YOLO_LITE, UNET, YOLOX, RTMDET)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--models', nargs='+', choices=list(loads), default=list(loads))
    args = parse_arguments(parser, rounds=30)
    rows = [['model', 'measure', *COLUMNS, 'plain']]
    for name in args.models:
        print(f'Timing {name}', flush=True)
        rows += step_rows(loads[name], args)
    print('\n' + format_table([*rows, *expansion_rows()]))


if __name__ == '__main__':
    main()
