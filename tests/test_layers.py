"""The package's imports run one way, in the order that docs/code.md gives."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]


def imports(path):
    package = '.'.join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name('.' * node.level + (node.module or ''), package)
            yield from (f'{module}.{alias.name}' for alias in node.names)


def test_each_part_imports_only_those_listed_before_it():
    rows = re.findall(r'^\| (`.*?) \|', (ROOT / 'docs/code.md').read_text(), re.MULTILINE)
    order = [name for row in rows for name in re.findall(r'`(\w+)', row)]
    for path in (ROOT / 'expand_mm').rglob('*.py'):
        own = path.relative_to(ROOT / 'expand_mm').parts[0].removesuffix('.py')
        used = {name.split('.')[1] for name in imports(path) if name.startswith('expand_mm.')} - {'__version__'}
        assert own.startswith('__') or used <= set(order[: order.index(own) + 1]), path


def test_the_algebra_imports_no_openmmlab_library():
    for path in (ROOT / 'expand_mm/algebra').glob('*.py'):
        assert not [name for name in imports(path) if name.startswith('mm')], path
