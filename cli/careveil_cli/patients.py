"""How a command names a patient."""

from collections.abc import Callable
from typing import TypeVar

import click

from careveil_cli.terminal import DIRECTORY

Command = TypeVar("Command", bound=Callable[..., None])


def about_a_patient(command: Command) -> Command:
    """Adds the arguments `directory` and `number`, and the option `system`."""
    for decorate in (
        click.option("--system", metavar="URI", help="The system of NUMBER, if it is not a record number."),
        click.argument("number"),
        click.argument("directory", type=DIRECTORY),
    ):
        command = decorate(command)
    return command
