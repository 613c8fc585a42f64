"""The ``expand-mm`` command."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from .errors import ExpandError, machine_fault

COMMANDS = {
    'init': 'write a config for a folder of labelled images',
    'check': "report what is wrong with a config's annotations",
    'train': 'train an mmdet or mmseg config',
    'merge': 'multiply a checkpoint back into the original architecture',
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


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog='expand-mm', description='ExpandNets for OpenMMLab.')
    commands = parser.add_subparsers(dest='command', required=True)
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f'.commands.{name.replace("-", "_")}', __package__)
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except Exception as error:
        message = str(error) if isinstance(error, ExpandError) else machine_fault(error)
        if message is None:
            raise
        sys.exit('\n'.join(f'error: {line}' for line in message.splitlines()))
