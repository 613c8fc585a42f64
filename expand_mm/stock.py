"""Where the installed mmdet and mmseg keep their own scripts and configs, and where we keep ours."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from .support.errors import ExpandError

LIBRARIES = ('mmdet', 'mmseg')


def installed_libraries() -> list[str]:
    if found := [library for library in LIBRARIES if find_spec(library)]:
        return found
    raise ExpandError('this command needs mmdet or mmsegmentation, and neither is installed')


def stock_path(library: str, relative: str) -> Path:
    """A file such as ``tools/test.py`` of a library, installed from a wheel or as a checkout."""
    spec = find_spec(library)
    if spec is not None and spec.origin is not None:
        package = Path(spec.origin).parent
        for path in (package / '.mim' / relative, package.parent / relative):
            if path.exists():
                return path
    raise ExpandError(f'{library} is not installed with its {relative}')


def our_config(relative: str) -> Path:
    """A wheel holds the configs inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parent
    return (package if (package / 'configs').is_dir() else package.parent) / 'configs' / relative
