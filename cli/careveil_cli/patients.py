"""How a command names a patient."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from careveil_cli.terminal import DIRECTORY

if TYPE_CHECKING:
    from careveil_gateway.intake.items import Subject
    from careveil_gateway.service import Gateway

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


def or_by_reference(command: Command) -> Command:
    """Adds the options `reference` and `source`."""
    reference = "NUMBER is a FHIR reference, such as Patient/77. This finds records that still wait for their patient."
    source = "Whose reference it is, if several senders use that id."
    command = click.option("--source", metavar="NAME", help=source)(command)
    return click.option("--reference", is_flag=True, help=reference)(command)


def subject_of(gateway: "Gateway", number: str, system: str | None, reference: bool, source: str | None) -> "Subject":
    from careveil_gateway.intake.items import numbered
    from careveil_gateway.patients.rights import referred_to

    if system if reference else source:
        raise click.UsageError("--source goes with --reference, and --system with a number")
    return referred_to(gateway, number, source) if reference else numbered(number, system)
