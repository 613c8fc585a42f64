"""Remembering what was learnt about a file until it changes, so that a second check reads only what is new."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rich.progress import track

# Raise it whenever the stored facts change their meaning.
VERSION = 1
# Each thread holds one decoded image.
MOST_THREADS = 8
# Threads take files in batches, since a small file takes less time than handing it over.
BATCH = 16
Item = TypeVar('Item')


class Key(NamedTuple):
    name: bytes
    stamp: str = ''  # What was kept under this name with another stamp is out of date.


def cache_file() -> Path:
    home = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')
    return Path(home, 'expand_mm', f'files_{VERSION}.sqlite')


def remembered(kind: str, paths: Sequence[Path], inspect: Callable[[Path], Any], title: str) -> dict[Path, Any]:
    """What ``inspect`` gives for each path, as JSON would hold it. None stands for a bad file, and is never kept."""
    return recall(kind, {path: Key(os.fsencode(os.path.abspath(path)), _stamp(path)) for path in paths}, inspect, title)


def recall(kind: str, keys: Mapping[Item, Key], work: Callable[[Item], Any], title: str) -> dict[Item, Any]:
    """As ``remembered``, for any items."""
    found: dict[Item, Any] = dict.fromkeys(keys)
    with _database() as database:
        for item, key in keys.items():
            query = 'SELECT facts FROM files WHERE kind = ? AND path = ? AND stamp = ?'
            if row := database.execute(query, (kind, *key)).fetchone():
                found[item] = json.loads(row[0])
    new = [item for item, facts in found.items() if facts is None]
    found.update(zip(new, in_threads(work, new, title)))
    rows = [(kind, *keys[item], json.dumps(found[item])) for item in new if found[item] is not None]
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
