"""The merged models in a work directory: each run writes its own, and keeps those of earlier runs."""

from __future__ import annotations

import re
from pathlib import Path

from mmengine.dist import master_only
from mmengine.fileio import get_local_path
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...support.errors import ExpandError
from ...support.files import scratch, set_aside
from ..checkpoint.merging import merge_file
from .work_dir import best_checkpoints, note_earlier_checkpoints

MERGED_NAME = 'final_merged.pth'
BEST_STEM = 'merged_best'
# The path of the file to ship, in the message hub of a run that has ended.
TO_SHIP = 'expand_mm_to_ship'


class SetAsideMerged(Hook):
    """In plain runs too, so that no earlier model passes for this run's. By now ``load_from`` has been read."""

    @master_only
    def before_train(self, runner: Runner) -> None:
        folder = Path(runner.work_dir)
        if not runner.iter:
            note_earlier_checkpoints(folder)
        models = [folder / MERGED_NAME, *folder.glob(f'{BEST_STEM}*.pth')]
        if kept := set_aside(folder, [*models, *(path.with_suffix('.py') for path in models)]):
            runner.logger.info(f"An earlier run's {MERGED_NAME} and other merged files are now in {kept}")


def write_merged(runner: Runner, best_is_plain: bool = False) -> None:
    """Merge the last weights and each ``save_best`` checkpoint, and name the file to ship."""
    ship = Path(runner.work_dir, MERGED_NAME)
    reason = 'the last weights'
    # Saving runs every hook, so the merge sees what a checkpoint holds: EMA's average, for one.
    with scratch(ship.with_stem('final')) as final:
        progress = {'epoch': runner.epoch, 'iter': runner.iter}
        runner.save_checkpoint(
            runner.work_dir, final.name, save_optimizer=False, save_param_scheduler=False, meta=progress
        )
        _merge(runner, final, ship)
    best = {metric: path for hook in runner.hooks for metric, path in best_checkpoints(hook).items()}
    for metric, path in reversed(best.items()):
        own = Path(runner.work_dir, Path(path).name)
        path = str(own) if own.is_file() else path  # The folder may have moved since the run began.
        with get_local_path(path) as source:
            if not Path(source).is_file():  # A resumed run remembers the path, even if the file was left behind.
                runner.logger.info(f'The best checkpoint by {metric}, {path}, is gone and cannot be merged')
                continue
            if best_is_plain:
                ship = Path(path)
                reason = f'the best weights by {metric}'
                continue
            stem = BEST_STEM + ('_' + re.sub(r'\W', '_', metric) if len(best) > 1 else '')
            ship = ship.with_stem(stem)
            reason = f'the best weights by {metric}'
            _merge(runner, Path(source), ship)
    runner.message_hub.update_info(TO_SHIP, str(ship), resumed=False)
    runner.logger.info(f'The file to ship is {ship}: {reason}')


def _merge(runner: Runner, source: Path, target: Path) -> None:
    try:
        runner.logger.info(str(merge_file(source, target, force=True)))
    except ExpandError as error:
        cause = str(error).removeprefix(f'{source}: ')
        raise ExpandError(f'training ended, but {target.name} cannot be written: {cause}') from None
