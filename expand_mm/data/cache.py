"""Remembering what was learnt about a file until it changes, so that a second check reads only what is new."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rich.progress import track

# Raise it whenever the stored facts change their meaning.
VERSION = 1
# Each thread holds one decoded image.
MOST_THREADS = 8
# Threads take files in batches, since a small file takes less time than handing it over.
BATCH = 16


def cache_file() -> Path:
    home = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')
    return Path(home, 'expand_mm', f'files_{VERSION}.sqlite')


def remembered(kind: str, paths: Sequence[Path], inspect: Callable[[Path], Any], title: str) -> dict[Path, Any]:
    """What ``inspect`` gives for each path, as JSON would hold it. None stands for a bad file, and is never kept."""
    found: dict[Path, Any] = dict.fromkeys(paths)
    stamps = {path: _stamp(path) for path in found}
    with _database() as database:
        for path, stamp in stamps.items():
            query = 'SELECT facts FROM files WHERE kind = ? AND path = ? AND stamp = ?'
            if row := database.execute(query, (kind, _key(path), stamp)).fetchone():
                found[path] = json.loads(row[0])
    new = [path for path, facts in found.items() if facts is None]
    found.update(zip(new, in_threads(inspect, new, title)))
    rows = [(kind, _key(path), stamps[path], json.dumps(found[path])) for path in new if found[path] is not None]
    with _database() as database:
        database.executemany('INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)', rows)
    return found


def in_threads(work: Callable[[Any], Any], items: Sequence[Any], title: str) -> list[Any]:
    """``work`` on each item, with a progress bar. Decoders and encoders let other threads run."""
    if not items:
        return []
    batches = [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        results = pool.map(lambda batch: [work(item) for item in batch], batches)
        return [result for batch in track(results, title, total=len(batches)) for result in batch]


def _key(path: Path) -> bytes:
    return os.fsencode(os.path.abspath(path))


def _stamp(path: Path) -> str:
    """The change time shows an edit even where the tool has kept the size and the modification time."""
    try:
        status = os.stat(path)
    except OSError:
        return ''
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}'


@contextlib.contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """The cache only saves time. If it cannot be opened, is damaged or is full, the block is cut short in silence."""
    try:
        cache_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(cache_file())
    except (OSError, sqlite3.Error):
        database = sqlite3.connect(':memory:')
    with contextlib.closing(database), contextlib.suppress(sqlite3.Error), database:
        with contextlib.suppress(sqlite3.Error):
            database.execute('CREATE TABLE IF NOT EXISTS files (kind, path, stamp, facts, PRIMARY KEY (kind, path))')
        yield database
