"""The ``expand-mm`` command."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from .support.errors import ExpandError, machine_fault

COMMANDS = {
    'init': 'write a config for a folder of labelled images',
    'check': "report what is wrong with a config's annotations",
    'train': 'train an mmdet or mmseg config',
    'merge': "write a checkpoint's weights for the original architecture",
    'test': 'evaluate a checkpoint or an ONNX model',
    'report': "write a page on a model's scores and mistakes",
    'predict': 'write pictures and predictions for images or a video',
    'export': 'write a checked ONNX model',
    'plan': 'print which layers a config expands',
    'compare': 'train plain against expanded, over paired seeds',
    'landscape': 'draw the loss surface around checkpoints',
    'sweep': "check the expansion on mmdet's and mmseg's own models",
    'cityscapes-labels': 'write the *_labelTrainIds.png files that the Cityscapes download lacks',
    'demo': 'train, merge, evaluate and export two small models on synthetic scenes',
}


# Only `predict` with an ONNX file works without these.
TRAINING_LIBRARIES = ('torch', 'mmengine', 'mmcv', 'mmdet', 'mmseg')


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        args = _parser(words[0] if words else None).parse_args(words)
        args.words = words
        args.run(args)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        sys.exit('\n'.join(f'error: {line}' for line in message.splitlines()))


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command is imported, since each needs other libraries."""
    parser = argparse.ArgumentParser(prog='expand-mm', description='ExpandNets for OpenMMLab.')
    commands = parser.add_subparsers(dest='command', required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:
            module = importlib.import_module(f'.commands.{name.replace("-", "_")}', __package__)
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _explain(error: Exception) -> str | None:
    """One line for what the user can mend. None for a fault of the program."""
    if isinstance(error, ExpandError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        library = (error.name or '').partition('.')[0]
        if library in TRAINING_LIBRARIES:
            return f'this command needs {library}, which is not installed. See Install in the README of expand_mm'
    return machine_fault(error)
