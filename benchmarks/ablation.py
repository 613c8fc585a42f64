"""Training with only some parts of the fitted rule. A config lists ``OnlyParts`` among its hooks."""

from __future__ import annotations

from collections.abc import Sequence

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from expand_mm.algebra.fitted import groups, moves, rule, stack

PARTS = ('input_frame', 'floor', 'output_frame', 'look_ahead')


@HOOKS.register_module()
class OnlyParts(Hook):
    """Turns the other parts off for the rest of the process. The cap and the limit on spikes always stay."""

    def __init__(self, parts: Sequence[str]) -> None:
        if unknown := set(parts).difference(PARTS):
            raise ValueError(f'{sorted(unknown)} are not among {PARTS}')
        self.parts = parts

    def before_run(self, runner: Runner) -> None:
        if 'input_frame' not in self.parts:
            stack.Stack.sample = lambda *_: None  # type: ignore[method-assign]
        if 'floor' not in self.parts:
            rule.Pace._median_peak = lambda pace: pace.peak.new_zeros(1)  # type: ignore[assignment]
        if 'output_frame' not in self.parts:
            moves.orthogonalise = lambda steps, _: list(steps)  # type: ignore[assignment]
        if 'look_ahead' not in self.parts:
            groups.heavy_balls = lambda _: {}  # type: ignore[assignment]
