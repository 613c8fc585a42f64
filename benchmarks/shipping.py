"""What a trained model costs to ship: each exported form's latency and memory, and each command's time."""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from expand_mm.data.geometry import Geometry
from expand_mm.deploy.export.latency import milliseconds
from expand_mm.deploy.predictors.onnx_predictor import load_onnx
from expand_mm.deploy.predictors.trained import Trained
from expand_mm.deploy.scoring.labelled import Labelled
from expand_mm.images.pixels import read_rgb
from expand_mm.support.tables import format_table

from .commands import seconds

FORMS = {'FP32': [], 'INT8': ['--int8'], 'raw FP32': ['--raw'], 'raw INT8': ['--raw', '--int8']}
FRAME = 1920, 1080
PHOTO = 3000, 2000
FRAMES = 100


def peak_megabytes() -> float:
    """Linux only. ``getrusage`` would start from the parent's peak."""
    fields = dict(line.split(':', 1) for line in Path('/proc/self/status').read_text().splitlines())
    return int(fields['VmHWM'].split()[0]) / 1024


def added_megabytes(path: Path, image: np.ndarray) -> float:
    """For a new process: how much its peak grows from a small image to a photo."""
    predictor = load_onnx(path)
    photo = cv2.resize(image, PHOTO)
    predictor(image)
    before = peak_megabytes()
    predictor(photo)
    return peak_megabytes() - before


def write_video(path: Path, image: np.ndarray) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*'mp4v'), 25, FRAME)
    frame = cv2.resize(image[:, :, ::-1], FRAME)
    for number in range(FRAMES):
        writer.write(np.roll(frame, 4 * number, axis=1))
    writer.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model', type=Path, help='a merged file, with its config beside it')
    model = parser.parse_args().model
    torch.set_num_threads(1)
    trained = Trained.load(model)
    path = Labelled.of_config(trained.cfg, 'val', trained.facts.has_masks).paths[0]
    image = read_rgb(path)
    image = cv2.resize(image, Geometry.of(trained.pipeline).scaled((image.shape[1], image.shape[0])))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {form: folder / f'{form}.onnx' for form in FORMS}
        commands = {f'export, {form}': seconds('export', model, files[form], *FORMS[form]) for form in FORMS}
        write_video(folder / 'clip.mp4', image)
        for kind, each in (('checkpoint', model), ('ONNX', files['FP32'])):
            out = folder / kind
            commands[f'report, {kind}'] = seconds('report', model.with_suffix('.py'), each, '--out', out)
            commands[f'predict an image, {kind}'] = seconds('predict', each, path, '--out', out)
        video = seconds('predict', files['FP32'], folder / 'clip.mp4', '--out', folder / 'video')
        commands[f'predict {FRAMES} frames, ONNX'] = video

        images = [image, cv2.resize(image, FRAME)]
        predictors = [load_onnx(file) for file in files.values()]
        times = milliseconds([functools.partial(each.predict, pixels) for each in predictors for pixels in images], 5)
        with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
            memory = pool.submit(added_megabytes, files['FP32'], image).result()

    rows = [[form, f'{small:.1f}', f'{large:.1f}'] for form, small, large in zip(FORMS, times[::2], times[1::2])]
    print(format_table([['form', f'ms at {image.shape[1]}x{image.shape[0]}', 'ms at 1080p'], *rows]))
    print(f'A 6 MP photo adds {memory:.0f} MB.')
    print(format_table([['command', 'seconds'], *([command, f'{took:.1f}'] for command, took in commands.items())]))


if __name__ == '__main__':
    main()
