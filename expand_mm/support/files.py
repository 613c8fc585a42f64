"""Writing files so that none is ever lost or half written."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import ExpandError

PARTIAL = '.expand_mm_partial'
DRAFT = '.expand_mm_'
_claimed: set[Path] = set()


@contextlib.contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """A hidden file beside ``path``, for the length of the block. What a killed process left there goes first."""
    stem = f'.{zlib.crc32(os.fsencode(path.name)):08x}_'
    for left in path.parent.glob(f'{stem}*{PARTIAL}'):
        left.unlink(missing_ok=True)
    partial = path.with_name(f'{stem}{uuid.uuid4().hex}{PARTIAL}')
    try:
        yield partial
    except Exception as error:
        # After the disk has refused, torch's writer fails once more while it closes the file.
        for cause in (error, error.__context__):
            if isinstance(cause, OSError) and cause.errno and cause.filename in (None, str(partial)):
                cause.filename = str(path)  # Messages should name the file that the user knows.
                raise cause from None
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A file to write, which becomes ``path`` once it is whole and on the disk."""
    with scratch(path) as partial:
        yield partial
        with open(partial, 'rb+') as file:
            os.fsync(file.fileno())
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding='utf-8', newline='\n')


def set_aside(folder: Path, paths: Iterable[Path]) -> Path | None:
    """Move those of ``paths`` that exist into a new folder under ``folder/earlier``, and return that."""
    present = [path for path in paths if path.exists()]
    if not present:
        return None
    (folder / 'earlier').mkdir(exist_ok=True)
    target = Path(tempfile.mkdtemp(prefix=time.strftime('%Y%m%d_%H%M%S_'), dir=folder / 'earlier'))
    target.chmod(target.parent.stat().st_mode)
    for path in present:
        path.rename(target / path.name)
    return target


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the only process at work in ``folder``. The system frees the lock however the process ends."""
    folder = folder.resolve()
    with contextlib.ExitStack() as stack:
        if folder not in _claimed:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / '.lock').touch()  # A folder that cannot be written is not one that is busy.
            try:
                stack.enter_context(FileLock(folder / '.lock', timeout=0))
            except Timeout:
                raise ExpandError(
                    f'another run is at work in {folder}. Wait for it, or choose another folder'
                ) from None
            except NotImplementedError:  # This file system has no locks.
                pass
            _claimed.add(folder)
            stack.callback(_claimed.remove, folder)
            for left in folder.glob(f'.*{PARTIAL}'):
                left.unlink()
        yield


@contextlib.contextmanager
def draft_in(parent: Path) -> Iterator[Path]:
    """A hidden folder, for the length of the block. Those of killed processes go first; their locks are free."""
    for left in parent.glob(DRAFT + '?' * 8):  # as `tempfile` names them
        if left.is_dir() and not left.is_symlink():
            with contextlib.suppress(ExpandError, OSError), claim(left):
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=parent) as draft, claim(Path(draft)):
        yield Path(draft)
