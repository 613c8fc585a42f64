"""The files that ``init`` read, so that a run notices when its stored labels are out of date."""

from __future__ import annotations

import dataclasses
import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..support.configs import values_under
from ..support.errors import ExpandError
from ..support.files import write_text
from .findings import Findings
from .image_facts import digest_of
from .paths import walk

NAME = 'sources.manifest'
# The top-level key of a config that holds the manifest's path.
MANIFEST_KEY = 'label_manifest'
# And the one that holds the project's id and its folders.
PROJECT_KEY = 'init_project'


@dataclass(frozen=True)
class Manifest:
    """Paths start at the root. The field names are part of the file format."""

    root: str
    command: str  # the one that reads the folder again
    seed: int
    read: dict[str, tuple[int, int, str]]  # the size, the modification time and the digest of each file that counts
    others: list[str]  # the files that were there too
    sides: dict[str, str]  # the split of each image, by its digest, also of images that have since been removed
    project: str = ''  # tells this project from another whose folders have the same names

    @classmethod
    def load(cls, path: Path) -> Manifest:
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise ExpandError(f'{path} is damaged. Remove it, and run init again with --force') from None

    def save(self, path: Path) -> None:
        write_text(path, json.dumps({field.name: getattr(self, field.name) for field in dataclasses.fields(self)}))


def signature(path: Path, digest: str | None = None) -> tuple[int, int, str]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, digest or digest_of(path.read_bytes())


def manifest_of(cfg: Mapping[str, object]) -> Manifest | None:
    """None also where the config has moved to a machine that lacks the file."""
    if not cfg.get(MANIFEST_KEY) or not Path(str(cfg[MANIFEST_KEY])).exists():
        return None
    path = Path(str(cfg[MANIFEST_KEY]))
    manifest = Manifest.load(path)
    project = cfg.get(PROJECT_KEY)
    if isinstance(project, Mapping) and project.get('id') != manifest.project:
        raise ExpandError(f"{path.parent} is another project's. Put the config beside its own, or run init again")
    # The project may have moved, or be a copy. Its folder is then the one that the config reads its images from.
    for root in map(os.path.abspath, filter(None, values_under(cfg.get('train_dataloader'), 'data_root'))):
        if root == manifest.root:
            break
        if endings := {Path(name).suffix for name in manifest.read if Path(root, name).exists()}:
            # The images alone are enough to train, so a whole kind of file may have stayed behind.
            read = {name: known for name, known in manifest.read.items() if Path(name).suffix in endings}
            return dataclasses.replace(manifest, root=root, read=read, command=_moved(manifest.command, root, path))
    return manifest


def _moved(command: str, root: str, manifest: Path) -> str:
    """The command must read and write the copy, and not the original."""
    program, verb, old_root, flag, out, *rest = shlex.split(command)
    rest = [root + word.removeprefix(old_root) if Path(word).is_relative_to(old_root) else word for word in rest]
    return shlex.join([program, verb, root, flag, str(manifest.parents[1] / Path(out).name), *rest])


def check_unchanged(cfg: Mapping[str, object], findings: Findings) -> None:
    """A changed file makes the stored labels wrong. A new image only goes unused."""
    manifest = manifest_of(cfg)
    if manifest is None:
        return
    root = Path(manifest.root)
    if not root.is_dir():  # A run that needs the images says so itself.
        return
    remedy = f'Read it again, which keeps the split and rewrites the config: {manifest.command}'
    for name, known in manifest.read.items():
        if not _is_unchanged(root / name, known):
            findings.fault(root / name, 'the folder has changed since init', remedy)
    known_names = {*manifest.read, *manifest.others}
    label_endings = {os.path.splitext(name)[1] for name in manifest.read}
    for path in walk(root):
        if path.suffix in label_endings and name_in(root, path) not in known_names:
            findings.note(path, f'files that are new since init are left out, until you run `{manifest.command}`')


def name_in(root: Path, path: Path) -> str:
    return '/'.join(path.parts[len(root.parts) :])


def _is_unchanged(path: Path, known: tuple[int, int, str]) -> bool:
    """A copy of the folder has other times, so the content decides."""
    size, modified, digest = known
    try:
        status = path.stat()
        return status.st_size == size and (status.st_mtime_ns == modified or digest_of(path.read_bytes()) == digest)
    except OSError:
        return False
