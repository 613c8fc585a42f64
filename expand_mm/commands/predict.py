"""Run a trained model on an image, a folder or a video, and write pictures and the predictions."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.progress import track

from ..deploy.predictors.loading import load
from ..deploy.predictors.predictor import Predictor
from ..review import outputs, video
from ..support.errors import ExpandError
from .arguments import add_device_argument, add_model_arguments, images_in, require_loadable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, 'a merged file, a training checkpoint or an ONNX model')
    parser.add_argument('images', type=Path, metavar='IMAGE_FOLDER_OR_VIDEO', help='what to predict on')
    parser.add_argument('--out', type=Path, required=True, help='the folder to write in')
    parser.add_argument('--score-thr', type=float, help="the least score of a box (default: the model's own, or 0.3)")
    add_device_argument(parser)
    parser.add_argument('--force', action='store_true', help='replace earlier predictions')


def run(args: argparse.Namespace) -> None:
    if args.score_thr is not None and not 0 <= args.score_thr <= 1:
        raise ExpandError(f'--score-thr must be from 0 to 1; got {args.score_thr}')
    source = args.images.expanduser().resolve()
    out = args.out.expanduser().resolve()
    root = source if source.is_dir() else source.parent
    if root.is_relative_to(out) and (root == out or source.is_dir()):
        raise ExpandError(f'--out {args.out} holds the images, which their pictures could replace. Choose another')
    is_video = source.is_file() and source.suffix.lower() in video.ENDINGS
    paths = [] if is_video else [path for path in images_in(source) if path == source or not path.is_relative_to(out)]
    predictor = load(args.model, args.device, args.config)
    if args.score_thr is not None:
        predictor.score_thr = args.score_thr
    if is_video:
        _refuse_replacing(video.outputs(out / source.stem, predictor), predictor, source, args.force)
        count = video.predict_video(predictor, source, out / source.stem)
        print(f'Wrote a video and the predictions for {count} frames in {args.out}')
    else:
        _predict_images(predictor, _output_names(paths, root, out), source, args.force)
        print(f'Wrote a picture and the predictions for {len(paths)} images in {args.out}')


def _predict_images(predictor: Predictor, names: dict[Path, Path], source: Path, force: bool) -> None:
    targets = [path for name in names.values() for path in outputs.files(name, predictor)]
    _refuse_replacing(targets, predictor, source, force)
    require_loadable(list(names), predictor.facts.window)
    for path, name in track(names.items(), description='Predicting'):
        image = predictor.read(path)
        outputs.write(name, image, predictor(image), predictor)


def _output_names(paths: Sequence[Path], root: Path, out: Path) -> dict[Path, Path]:
    """Each image's outputs, but for their endings. Images that share a name keep their own ending in it."""
    stems = collections.Counter(path.with_suffix('') for path in paths)
    names = {}
    for path in paths:
        name = path if stems[path.with_suffix('')] > 1 else path.with_suffix('')
        names[path] = out / name.relative_to(root)
    return names


def _refuse_replacing(targets: Iterable[Path], predictor: Predictor, source: Path, force: bool) -> None:
    existing = [path for path in targets if path.exists()]
    if not existing:
        return
    own = predictor.data_files()
    for path in existing:
        if path.resolve() in own or path.resolve() == source:
            raise ExpandError(f"{path} is one of the data set's own files, and is never replaced. Choose another --out")
        if force and not own and not outputs.is_ours(path):  # Without the data set, the file itself must tell.
            raise ExpandError(f'{path} is not from predict, and is never replaced. Move it, or choose another --out')
    if not force:
        raise ExpandError(f'{existing[0]} exists, one of {len(existing)} outputs; pass --force to replace them')
