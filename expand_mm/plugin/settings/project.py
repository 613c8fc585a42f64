"""A project of ``init`` can move: its config files and its checkpoints find its folders from where they lie."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...data import manifest
from ...data.manifest import PROJECT_KEY
from ...support.configs import Settings
from ...support.errors import ExpandError
from .text import Code, config_text, literal

# MMEngine's own `{{ fileDirname }}` is pasted into the text, where a quote in a folder's name would become code.
_FINDING = """\
# The project can move, so its folders are found from this file. If they are not there, the last known places count.
os_path = __import__('os').path
here = os_path.dirname(__import__('inspect').currentframe().f_code.co_filename)
{key} = dict(id={id}, images_from_config={images_from_config})
{key}['splits'] = os_path.realpath(os_path.join(here, {near_splits}))
{key}['images'] = os_path.realpath(os_path.join(here, {near_images}))
if not os_path.isdir({key}['splits']):
    {key}['splits'] = {splits}
if not os_path.isdir({key}['images']):
    {key}['images'] = {images}
del os_path, here
"""


@dataclass(frozen=True)
class Project:
    """The field names are part of the file format."""

    id: str
    splits: str  # `NAME_splits`
    images: str
    images_from_config: str  # their relative path from the folder that holds `NAME_splits`

    @classmethod
    def of(cls, config: Settings) -> Project | None:
        entry = config.get(PROJECT_KEY)
        names = [field.name for field in dataclasses.fields(cls)]
        if not isinstance(entry, Mapping) or not all(isinstance(entry.get(name), str) for name in names):
            return None
        return cls(**{name: entry[name] for name in names})

    def finding(self, folder: Path) -> str:
        """The lines that start a config file in ``folder``."""
        near_splits = os.path.relpath(self.splits, folder.resolve())
        near_images = os.path.normpath(os.path.join(near_splits, '..', self.images_from_config))
        values = {**dataclasses.asdict(self), 'near_splits': near_splits, 'near_images': near_images}
        return _FINDING.format(key=PROJECT_KEY, **{name: literal(value) for name, value in values.items()})

    def as_code(self, node: object) -> object:
        """A part of a config, for a file that starts with ``finding``."""

        def expression(folder: str, rest: str) -> str:
            return Code(f"{PROJECT_KEY}['{folder}']" + (f' + {literal(rest)}' if rest else ''))

        return self._with_paths(node, expression)

    def _with_paths(self, node: object, path_for: Callable[[str, str], str]) -> object:
        """``path_for`` gets the field of the folder that a path starts in, and the rest of the path."""
        if isinstance(node, Mapping):
            return {key: self._with_paths(value, path_for) for key, value in node.items()}
        if isinstance(node, (list, tuple)):
            return type(node)(self._with_paths(item, path_for) for item in node)
        for folder, start in (('splits', self.splits), ('images', self.images)):
            if isinstance(node, str) and (node == start or node.startswith(start + os.sep)):
                return path_for(folder, node.removeprefix(start))
        return node

    def _found_from(self, file: Path) -> Project:
        """Where the project is now: above the file, or where the user stands, or else where it was."""
        for folder in (*file.resolve().parents, Path.cwd()):
            splits = folder / Path(self.splits).name
            if _project_in(splits) != self.id:
                continue
            if str(splits.resolve()) == self.splits:
                break
            images = (folder / self.images_from_config).resolve()
            return dataclasses.replace(
                self, splits=str(splits.resolve()), images=str(images if images.is_dir() else self.images)
            )
        return self


def relocated(config: Settings, checkpoint: Path) -> Settings:
    """A checkpoint's config, with the paths that its project has now."""
    old = Project.of(config)
    if old is None:
        return config
    new = old._found_from(checkpoint)
    moved = old._with_paths(config, lambda folder, rest: getattr(new, folder) + rest)
    assert isinstance(moved, Mapping)
    return moved


def portable_text(config: Settings, folder: Path) -> str:
    """The text of a config file in ``folder``. It moves with its project, if it has one."""
    project = Project.of(config)
    if project is None:
        return config_text(config)
    rest = {key: project.as_code(value) for key, value in config.items() if key != PROJECT_KEY}
    return f'{project.finding(folder)}\n{config_text(rest)}'


def _project_in(splits: Path) -> str | None:
    try:
        return manifest.Manifest.load(splits / manifest.NAME).project
    except (OSError, ExpandError):
        return None
