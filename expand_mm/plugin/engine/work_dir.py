"""Keeping a work directory sound: a kill at any moment leaves a checkpoint that resumes."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from ...support.errors import ExpandError
from ...support.files import atomic, write_text
from ...support.patches import around
from ..checkpoint.reading import read_checkpoint

EARLIER_NOTE = '.earlier_checkpoints'
INTERRUPTED = 'interrupted.pth'
# A checkpoint is a zip file, whose end has a checksum of each entry.
TAIL_BYTES = 2**16


def note_earlier_checkpoints(work_dir: Path) -> None:
    """For a run that starts anew: what lies there now is not its own."""
    if earlier := _periodic_checkpoints(work_dir):
        write_text(work_dir / EARLIER_NOTE, ''.join(f'{_fingerprint(path)}\n' for path in earlier))


def latest_checkpoint(work_dir: str) -> str | None:
    """The checkpoint that the work directory's latest run can go on from."""
    found = _latest_whole(work_dir)
    note = Path(work_dir, EARLIER_NOTE)
    if found and Path(found).is_file() and note.exists() and _fingerprint(Path(found)) in note.read_text().split():
        raise ExpandError(
            f'cannot resume: the latest run in {work_dir} saved no checkpoint, and {found} is from an earlier one. '
            'Start again without --resume, or name that file after it'
        )
    return found


def _periodic_checkpoints(work_dir: str | Path) -> list[Path]:
    patterns = ('epoch_*.pth', 'iter_*.pth', INTERRUPTED)
    return [path for pattern in patterns for path in Path(work_dir).glob(pattern) if path.is_file()]


def _fingerprint(path: Path) -> str:
    with open(path, 'rb') as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return hashlib.sha256(file.read()).hexdigest()


def _latest_whole(work_dir: str) -> str | None:
    """What ``last_checkpoint`` names. If a kill has spoilt that note, the newest checkpoint that is whole."""
    note = Path(work_dir, 'last_checkpoint')
    named = note.read_text().strip() if note.exists() else ''
    own = Path(work_dir, Path(named).name)
    if named and '://' not in named and own.is_file():  # In a copy of the folder, the note names the original's file.
        return str(own)
    if '://' in named or (named and Path(named).is_file()):
        return named
    found = _periodic_checkpoints(work_dir)
    for path in sorted(found, key=lambda path: (path.name == Path(named).name, path.stat().st_mtime), reverse=True):
        try:
            if 'message_hub' in read_checkpoint(path):  # A published file has none.
                return str(path)
        except ExpandError:
            continue
    if note.exists():
        raise ExpandError(f'cannot resume: {note} names no checkpoint that exists, and there is no other beside it')
    return None


def load_or_resume(runner: Runner, original: Callable[[], None]) -> None:
    """MMEngine would trust the ``last_checkpoint`` note."""
    if runner._resume and runner._load_from is None and not runner._has_loaded:
        runner._load_from = latest_checkpoint(runner.work_dir)
    original()


def save_whole(
    runner: Runner, original: Callable[..., None], out_dir: str, filename: str, *args: Any, **kwargs: Any
) -> None:
    if runner.rank or '://' in str(out_dir):  # An object store takes a file whole or not at all.
        return original(out_dir, filename, *args, **kwargs)
    path = Path(out_dir, filename)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as partial:
        return original(str(partial.parent), partial.name, *args, **kwargs)


def save_before_removing(hook: CheckpointHook) -> None:
    """MMEngine removes the old checkpoint first, and the old best one even from the folder of another run."""
    for name in ('_save_checkpoint_with_step', '_save_best_checkpoint'):
        if name not in vars(hook):
            around(hook, name, functools.partial(_save_then_remove, hook))


class _Postponed:
    """A file backend that only notes what it is told to remove."""

    def __init__(self, backend: Any) -> None:
        self.removed: list[str] = []
        self.backend = backend
        self.remove = self.removed.append

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)


def _save_then_remove(hook: CheckpointHook, original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    backend = hook.file_backend
    hook.file_backend = postponed = _Postponed(backend)
    try:
        original(*args, **kwargs)
    finally:
        hook.file_backend = backend
    for path in set(postponed.removed) - {hook.last_ckpt, *best_checkpoints(hook).values()}:
        if Path(path).parent.resolve() == Path(hook.out_dir).resolve():
            backend.remove(path)


def best_checkpoints(hook: Any) -> dict[str, str]:
    """A ``CheckpointHook``'s best files so far, by metric."""
    paths = getattr(hook, 'best_ckpt_path_dict', {})
    if getattr(hook, 'best_ckpt_path', None):
        paths = {hook.key_indicators[0]: hook.best_ckpt_path}
    return {metric: path for metric, path in paths.items() if path}
