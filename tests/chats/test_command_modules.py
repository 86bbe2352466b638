"""A chat command is found by its name, which no type checker follows."""

import importlib
import inspect

import pytest

from clawmini.core.commands import COMMANDS

SHAPE_A_MESSAGE = {"new", "interrupt", "implement"}


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - SHAPE_A_MESSAGE))
def test_each_command_has_its_module(name):
    handling = importlib.import_module(f"clawmini.service.commands.{name.replace('-', '_')}").handling

    assert inspect.iscoroutinefunction(handling)
    assert list(inspect.signature(handling).parameters) == ["runtime", "call"]
