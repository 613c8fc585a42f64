"""The package's imports run one way, in the order that docs/code.md gives."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / 'expand_mm'
ROWS = re.findall(r'^\| (`.*?) \|', (ROOT / 'docs/code.md').read_text(), re.MULTILINE)
ORDER = {
    name.removesuffix('/').replace('/', '.'): place
    for place, row in enumerate(ROWS)
    for name in re.findall(r'`([\w/]+)`', row)
}


def imports(path):
    package = '.'.join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name('.' * node.level + (node.module or ''), package)
            yield from (f'{module}.{alias.name}' for alias in node.names)


def place_of(module):
    """That of the innermost listed part which holds the module."""
    parts = [part for part in ORDER if f'{module}.'.startswith(f'expand_mm.{part}.')]
    return ORDER[max(parts, key=len)]


def test_every_folder_is_listed_or_holds_only_listed_ones():
    for folder in {path.parent for path in PACKAGE.rglob('[!_]*.py')} - {PACKAGE}:
        assert '.'.join(folder.relative_to(PACKAGE).parts) in ORDER


def test_each_part_imports_only_those_listed_before_it():
    for path in PACKAGE.rglob('[!_]*.py'):
        own = place_of('.'.join(path.relative_to(ROOT).with_suffix('').parts))
        for name in imports(path):
            assert not name.startswith('expand_mm.') or place_of(name) <= own, (path, name)


@pytest.mark.parametrize(('folder', 'libraries'), [('algebra', ('mm',)), ('images', ('mm', 'torch'))])
def test_the_lowest_parts_need_no_openmmlab(folder, libraries):
    for path in (PACKAGE / folder).rglob('*.py'):
        assert not [name for name in imports(path) if name.startswith(libraries)], path
