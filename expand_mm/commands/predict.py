"""Run a trained model on an image or a folder, and write a picture and the predictions for each image."""

from __future__ import annotations

import argparse
import collections
import json
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from PIL import Image
from rich.progress import track

from ..data.checking import leaves
from ..data.loading import Window, read_for_display
from ..data.ownership import files_of
from ..errors import ExpandError
from ..files import atomic, write_text
from ..models.plain import load_plain_model
from ..settings.keys import plain_config
from .common import add_model_arguments, images_in, require_loadable, test_pipeline, trained_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument('images', type=Path, metavar='IMAGE_OR_FOLDER')
    parser.add_argument('--out', type=Path, required=True, help='the folder to write in')
    parser.add_argument('--score-thr', type=float, default=0.3, help='the least score of a box (default: 0.3)')
    parser.add_argument('--force', action='store_true', help='replace earlier predictions')


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.score_thr <= 1:
        raise ExpandError(f'--score-thr must be from 0 to 1; got {args.score_thr}')
    source, out = args.images.expanduser().resolve(), args.out.expanduser().resolve()
    root = source if source.is_dir() else source.parent
    if root.is_relative_to(out) and (root == out or source.is_dir()):
        raise ExpandError(f'--out {args.out} holds the images, which their pictures could replace. Choose another')
    paths = [path for path in images_in(source) if path == source or not path.is_relative_to(out)]
    cfg, meta = trained_config(args)
    names = _output_names(paths, root, out)
    _refuse_replacing(names.values(), cfg, args.force)
    require_loadable(paths, cfg)
    window = Window.of(test_pipeline(cfg))
    inferencer = _inferencer(cfg, meta, args.checkpoint.expanduser())
    for path, name in track(names.items(), description='Predicting'):
        name.parent.mkdir(parents=True, exist_ok=True)
        (sample,) = inferencer.forward(next(_batches(inferencer, path)))
        shown = read_for_display(path, window)
        if 'pred_sem_seg' in sample:
            picture = _draw(inferencer, shown, sample, opacity=0.5, with_labels=False)
            labels = sample.pred_sem_seg.data[0].cpu().numpy()
            mask = Image.fromarray(labels.astype(np.uint8 if len(meta['classes']) <= 256 else np.uint16))
            if mask.mode == 'L':  # The values stay labels, and a viewer shows them in colour.
                mask.putpalette(np.uint8(meta['palette']).tobytes())
            _save(mask, Path(f'{name}.png'), 'PNG')
        else:
            picture = _draw(inferencer, shown, sample, pred_score_thr=args.score_thr)
            write_text(Path(f'{name}.json'), _boxes(sample.pred_instances, meta['classes'], args.score_thr))
        _save(picture, Path(f'{name}.jpg'), 'JPEG')
    print(f'Wrote a picture and the predictions for {len(paths)} images in {args.out}')


def _output_names(paths: Sequence[Path], root: Path, out: Path) -> dict[Path, Path]:
    """Each image's outputs, but for their endings. Images that share a name keep their own ending in it."""
    stems = collections.Counter(path.with_suffix('') for path in paths)
    names = {}
    for path in paths:
        name = path if stems[path.with_suffix('')] > 1 else path.with_suffix('')
        names[path] = out / name.relative_to(root)
    return names


def _refuse_replacing(names: Iterable[Path], cfg: Config, force: bool) -> None:
    endings = ('.jpg', '.png' if 'decode_head' in cfg.model else '.json')
    existing = [path for name in names for ending in endings if (path := Path(f'{name}{ending}')).exists()]
    if not existing:
        return
    own = files_of(cfg)
    for path in existing:
        if path.resolve() in own:
            raise ExpandError(f"{path} is one of the data set's own files, and is never replaced. Choose another --out")
    if not force:
        raise ExpandError(f'{existing[0]} exists, one of {len(existing)} outputs; pass --force to replace them')


def _inferencer(cfg: Config, meta: dict[str, Any], checkpoint: Path) -> Any:
    """The stock one. It only warns of weights that do not fit, so it gets a file of weights that do."""
    model = load_plain_model(cfg, checkpoint)[0]
    if hasattr(model, 'decode_head'):
        from mmseg.apis import MMSegInferencer as Inferencer
    else:
        from mmdet.apis import DetInferencer as Inferencer
    if len(meta.get('palette') or ()) != len(meta['classes']):
        meta['palette'] = np.random.default_rng(0).integers(256, size=(len(meta['classes']), 3)).tolist()
    plain = Config(plain_config(cfg))
    plain.test_dataloader.dataset = next(leaves(plain.test_dataloader.dataset))
    stored = {'classes': list(map(str, meta['classes'])), 'palette': list(map(tuple, meta['palette']))}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter('ignore')  # about a visualiser that has nowhere to save, and needs nowhere
        torch.save({'meta': {'dataset_meta': stored}, 'state_dict': model.state_dict()}, Path(folder, 'model.pth'))
        return Inferencer(model=plain, weights=str(Path(folder, 'model.pth')))


def _batches(inferencer: Any, path: Path) -> Any:
    """mmdet's inferencer pairs each batch with its inputs, and mmseg's does not."""
    return (batch[1] if isinstance(batch, (tuple, list)) else batch for batch in inferencer.preprocess([str(path)]))


def _draw(inferencer: Any, image: np.ndarray, sample: Any, **style: Any) -> Image.Image:
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', '.* is out of bounds')  # A box may well reach over the image's edge.
        (picture,) = inferencer.visualize([image], [sample], return_vis=True, **style)
    return Image.fromarray(picture)


def _boxes(found: Any, classes: Any, threshold: float) -> str:
    found = found[found.scores >= threshold]
    labels = found.labels.tolist()
    columns = {'bboxes': found.bboxes.tolist(), 'scores': found.scores.tolist(), 'labels': labels}
    return json.dumps({**columns, 'names': [classes[label] if label < len(classes) else None for label in labels]})


def _save(image: Image.Image, path: Path, kind: str) -> None:
    with atomic(path) as partial:
        image.save(partial, kind, quality=92)
