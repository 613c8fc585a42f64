"""A fingerprint of all that a run reads, so that a run is reused only while that stays the same."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ...plugin.settings.keys import PLUGIN, imports_of
from ...plugin.settings.values import as_dict, encode

# What a data folder may hold besides data, if it is a project's root.
NOT_DATA = ('work_dirs', '__pycache__')


class Fingerprints:
    """Data and weights count by their sizes and times, and Python code by its text."""

    def __init__(self, outputs: Path) -> None:
        self.outputs = outputs.resolve()
        self.stamp = functools.cache(self._stamp)

    def of(self, config: Mapping[str, Any]) -> str:
        parts = [encode(config), *(self.stamp(path) for path in _paths(config))]
        for name in dict.fromkeys([PLUGIN, *imports_of(config.get('custom_imports') or {})]):
            module = sys.modules.get(name)
            sources = [path for folder in getattr(module, '__path__', []) for path in Path(folder).rglob('*.py')]
            for source in sorted(sources) or filter(None, [getattr(module, '__file__', None)]):
                parts.append(Path(source).read_bytes())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _stamp(self, path: str) -> str:
        files = [path] if os.path.isfile(path) else []
        seen = {self.outputs}
        for folder, children, names in os.walk(path, followlinks=True):
            seen.add(Path(folder).resolve())
            kept = (name for name in children if name[0] != '.' and name not in NOT_DATA)
            children[:] = sorted(name for name in kept if Path(folder, name).resolve() not in seen)
            files += sorted(os.path.join(folder, name) for name in names if name[0] != '.')
        stats = ((file, os.stat(file)) for file in files if os.path.exists(file))
        return hashlib.sha256(
            repr([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]).encode()
        ).hexdigest()


def _paths(node: Any) -> Iterator[str]:
    """Each data set's folders and lists, and any file that the config names, such as a checkpoint."""
    if isinstance(node, str) and os.path.isfile(os.path.expanduser(node)):
        yield os.path.expanduser(node)
    if isinstance(node, Mapping):
        if node.keys() & {'data_root', 'data_prefix'}:
            prefixes = node.get('data_prefix') or ''
            parts = list(prefixes.values()) if isinstance(prefixes, Mapping) else [prefixes]
            for part in [*parts, *filter(None, [node.get('ann_file')])]:
                yield os.path.join(node.get('data_root') or '.', str(part or ''))
        if os.path.isfile(node.get('teacher_config') or '') and isinstance(node['teacher_config'], str):
            yield from _paths(as_dict(Config.fromfile(node['teacher_config']))['model'])
        node = list(node.values())
    if isinstance(node, (list, tuple)):
        for child in node:
            yield from _paths(child)
