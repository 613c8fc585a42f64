"""What a training step costs under CK at r=4 and under Muon, over the plain step."""

from __future__ import annotations

import argparse
import collections
import functools
import logging
import platform
import random
import warnings

import numpy as np
import torch

from expand_mm.algebra.fitted.rule import schedule
from expand_mm.algebra.model import expansions
from expand_mm.support.tables import format_table

from .arms import WORKLOADS, Arm, Workload

HEADER = [
    *('model', 'plain step', 'CK', 'Muon', "CK's update alone", "Muon's update alone"),
    *('added memory', "CK's added kernels", "Muon's added kernels"),
]


def measure(load: Workload, device: str, amp: bool, rounds: int) -> list[str]:
    """Arms take turns in a shuffled order. CK takes one for each kind of step, weighted by its share of a run."""
    plain, muon, chain = (Arm(load, device, amp, **options) for options in ({}, {'muon': True}, {'scheme': 'CK'}))
    kinds = collections.defaultdict(list)
    for number in range(load.steps):
        kinds[schedule(number)].append(number)
    turns = {'plain': plain.step, 'muon': muon.step}
    turns |= {str(kind): functools.partial(chain.step, numbers[-1]) for kind, numbers in kinds.items()}
    for arm in (plain, muon, chain):
        arm.step()  # warms up
    took = collections.defaultdict(list)
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(turns), len(turns)):
            took[name].append(turns[name]())
    median = {name: np.median(seconds, axis=0) for name, seconds in took.items()}
    shares = list(map(len, kinds.values()))
    ours = np.average([median[str(kind)] for kind in kinds], axis=0, weights=shares)
    kernels = np.average([chain.update_kernels(numbers[-1]) for numbers in kinds.values()], weights=shares)
    step, update = median['plain']
    weights = sum(chain.model.get_submodule(name).weight.nbytes for name in expansions(chain.model))
    return [
        str(load),
        f'{step * 1000:.0f} ms',
        *(f'{arm[0] / step:.2f}' for arm in (ours, median['muon'])),
        *(f'{1 + (arm[1] - update) / step:.2f}' for arm in (ours, median['muon'])),
        f'{(chain.state_bytes() - plain.state_bytes()) / weights:.1f}',
        *(f'{count - plain.update_kernels():.0f}' for count in (kernels, muon.update_kernels())),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--models', nargs='+', choices=[load.name for load in WORKLOADS])
    parser.add_argument('--device', choices=['cpu', 'cuda'], default='cpu')
    parser.add_argument('--amp', action='store_true', help='run under bfloat16 autocast')
    parser.add_argument('--rounds', type=int, help='turns that each arm takes (default: fewer for larger models)')
    args = parser.parse_args()
    if args.device == 'cuda' and not torch.cuda.is_available():
        parser.error('--device cuda: torch finds no GPU')
    logging.disable(logging.WARNING)
    warnings.simplefilter('ignore')
    name = torch.cuda.get_device_name() if args.device == 'cuda' else f'{platform.machine()} CPU'
    print(f'{name}, {torch.get_num_threads()} threads, torch {torch.__version__}, autocast {args.amp}\n', flush=True)
    rows = [HEADER]
    for load in WORKLOADS:
        if load.name in (args.models or [load.name]):
            rows.append(measure(load, args.device, args.amp, args.rounds or load.rounds))
            print(*rows[-1], sep='  ', flush=True)
    print('\n' + format_table(rows))


if __name__ == '__main__':
    main()
