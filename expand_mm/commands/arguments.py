"""Arguments that several commands share, and checks on them. ``predict`` uses these where there is no torch."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..data.depth import require_deep, require_fit_for_8_bits
from ..data.findings import Findings
from ..data.image_facts import inspect_images
from ..data.paths import IMAGE_ENDINGS, walk
from ..images.pixels import Window
from ..support.errors import ExpandError


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f'must be at least 1; got {text}')
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f'must be above 0; got {text}')
    return float(text)


def add_model_arguments(parser: argparse.ArgumentParser, kinds: str) -> None:
    parser.add_argument('model', type=Path, help=kinds)
    parser.add_argument('--config', help='a config to use in place of the one that the checkpoint holds')


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', default='cpu', help='where the model runs, such as cuda or cuda:1 (default: cpu)')


def refuse_existing(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise ExpandError(f'{path} exists; pass --force to replace it')


def images_in(path: Path) -> list[Path]:
    path = path.expanduser()
    found = [path] if path.is_file() else [file for file in walk(path) if file.suffix.lower() in IMAGE_ENDINGS]
    if not found:
        raise ExpandError(f'{path} holds no images' if path.exists() else f'{path} does not exist')
    return found


def require_loadable(images: Sequence[Path], window: Window | None) -> None:
    """Refuse images that do not decode, or that have another depth than the model's."""
    findings = Findings()
    validate = require_deep if window else require_fit_for_8_bits
    validate(inspect_images(images, findings), findings)
    findings.raise_faults()
