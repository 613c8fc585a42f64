import argparse
import importlib

import pytest

from expand_mm.cli import COMMANDS


@pytest.mark.parametrize('name', COMMANDS)
def test_every_argument_says_what_it_does(name):
    parser = argparse.ArgumentParser()
    importlib.import_module(f'expand_mm.commands.{name.replace("-", "_")}').add_arguments(parser)
    assert [action.dest for action in parser._actions if (action.help or 'default').startswith('default')] == []
