"""The cost of expansion at r=4, as ratios to the plain model."""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Iterator

from mmengine.registry import MODELS, init_default_scope

import expand_mm
from expand_mm.tables import format_table

from .arms import RTMDET, UNET, YOLO_LITE, YOLOX, Arm, Workload
from .timing import medians, parse_arguments, peak_bytes

SCHEMES = ('CK', 'CL')
Rows = Iterator[list[str]]


def step_rows(load: Workload, args: argparse.Namespace) -> Rows:
    arm = functools.partial(Arm, load, args.device, args.amp)
    arms = {
        f'{scheme}/{last}': arm(scheme, channels_last=last) for scheme in (None, *SCHEMES) for last in (False, True)
    }
    rounds = max(3, args.rounds // 4) if load.whole else args.rounds
    took = medians({name: each.train for name, each in arms.items()}, rounds, args.device)

    def row(measure: str, layout: bool, base: bool) -> list[str]:
        ratios = [f'{took[f"{scheme}/{layout}"] / took[f"None/{base}"]:.2f}' for scheme in SCHEMES]
        return [str(load), measure, *ratios, f'{took[f"None/{base}"] * 1000:.0f} ms']

    yield row('step, both in the stock layout', False, False)
    yield row('step, both channels-last', True, True)
    yield row('step as shipped, over stock', True, False)
    yield [str(load), 'channels-last alone, over stock', '', '', f'{took["None/True"] / took["None/False"]:.2f}']

    shipped = {scheme: arms[f'{scheme}/True'] for scheme in (None, *SCHEMES)}
    plain = peak_bytes(shipped[None])
    peaks = [f'{(peak_bytes(shipped[scheme]) - shipped[scheme].factor_bytes()) / plain:.2f}' for scheme in SCHEMES]
    yield [str(load), 'peak memory, less the factors', *peaks, f'{plain / 1e6:.0f} MB']
    took = medians({str(scheme): each.infer for scheme, each in shipped.items()}, 2 * rounds, args.device)
    ratios = [f'{took[scheme] / took["None"]:.2f}' for scheme in SCHEMES]
    yield [str(load), 'inference, unmerged', *ratios, f'{took["None"] * 1000:.0f} ms']

    if not load.whole:
        steps = {
            'chain': arm('CL', literal=True).train,
            **{last: arms[f'CL/{last}'].train for last in ('False', 'True')},
        }
        took = medians(steps, max(3, args.rounds // 5), args.device)
        for measure, last in (('stock layout', 'False'), ('as shipped', 'True')):
            yield [
                str(load),
                f'speed-up over the literal chain, {measure}',
                '',
                f'{took["chain"] / took[last]:.1f}',
                '',
            ]


def expansion_rows() -> Rows:
    init_default_scope('mmdet')
    for depth in (18, 50):
        seconds = []
        for scheme in SCHEMES:
            model = MODELS.build({'type': 'ResNet', 'depth': depth})
            start = time.perf_counter()
            expand_mm.expand(model, scheme, 4)
            seconds.append(f'{time.perf_counter() - start:.1f} s')
        yield [f'ResNet-{depth}', 'time to expand, on the CPU', *seconds, '']


def main() -> None:
    loads = {load.name: load for load in (YOLO_LITE, UNET, YOLOX, RTMDET)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--models', nargs='+', choices=list(loads), default=list(loads))
    args = parse_arguments(parser, rounds=20)
    rows = [['model', 'measure', *SCHEMES, 'plain']]
    for name in args.models:
        print(f'Timing {name}', flush=True)
        rows += step_rows(loads[name], args)
    print('\n' + format_table([*rows, *expansion_rows()]))


if __name__ == '__main__':
    main()
