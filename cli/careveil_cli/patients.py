"""A patient's rights: to see their data, to be left out of training, and to be erased."""

import json
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

import careveil_gateway
from careveil_cli.intake import open_gateway
from careveil_cli.terminal import FILE, directory_argument, operator, say

if TYPE_CHECKING:
    from careveil_gateway import Gateway, Subject


def _about_a_patient(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the arguments `directory` and `number`, and the option `system`."""
    system = click.option("--system", metavar="URI", help="The system of NUMBER, if it is not a record number.")
    return directory_argument(click.argument("number")(system(command)))


def _or_by_reference(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options `reference` and `source`."""
    reference = "NUMBER is a FHIR reference, such as Patient/77. This finds records that still wait for their patient."
    source = "Whose reference it is, if several senders use that id."
    command = click.option("--source", metavar="NAME", help=source)(command)
    return click.option("--reference", is_flag=True, help=reference)(command)


def _subject_of(gateway: "Gateway", number: str, system: str | None, reference: bool, source: str | None) -> "Subject":
    if system if reference else source:
        raise click.UsageError("--source goes with --reference, and --system with a number")
    return (
        careveil_gateway.referred_to(gateway, number, source)
        if reference
        else careveil_gateway.numbered(number, system)
    )


@click.command()
@_about_a_patient
@_or_by_reference
def site_export(directory: Path, number: str, system: str | None, reference: bool, source: str | None) -> None:
    """Print all that the site holds about a patient, as JSON.

    NUMBER is the patient's record number.
    """
    with open_gateway(directory) as gateway:
        subject = _subject_of(gateway, number, system, reference, source)
        click.echo(json.dumps(careveil_gateway.export(gateway, operator(), subject), indent=2))


@click.command()
@_about_a_patient
@click.option("--undo", is_flag=True, help="Let the patient's data be used for training again.")
def site_opt_out(directory: Path, number: str, system: str | None, undo: bool) -> None:
    """Leave a patient out of training.

    NUMBER is the patient's record number. Predictions go on.
    """
    with open_gateway(directory, only_consents=True) as gateway:
        careveil_gateway.set_training(gateway, operator(), careveil_gateway.numbered(number, system), allowed=undo)
    click.echo("The patient's data may be used for training." if undo else "The patient is left out of training.")


@click.command()
@_about_a_patient
@_or_by_reference
@click.option("--yes", is_flag=True, help="Erase without asking.")
def site_erase(
    directory: Path, number: str, system: str | None, reference: bool, source: str | None, yes: bool
) -> None:
    """Erase what the site holds about a patient.

    NUMBER is the patient's record number. At a terminal, it asks first. The pseudonym stays, with any opt-out and the
    privacy budget that it has spent. Trained models do not change.
    """
    with open_gateway(directory) as gateway:
        subject = _subject_of(gateway, number, system, reference, source)
        if sys.stdin.isatty() and not yes:
            click.confirm(f"Erase all that the site holds about {number}? It cannot be undone.", abort=True, err=True)
        erased = careveil_gateway.erase(gateway, operator(), subject)
    click.echo(f"Erased {erased['records']:,} records, {erased['rows']:,} table rows, predictions and the link back.")


@click.command()
@directory_argument
@click.argument("audit_file", type=FILE, required=False)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%dT%H:%M:%S%z"]),
    metavar="TIME",
    help="The backup's, as `site restore` printed it.  [default: that time]",
)
@click.option("--none", is_flag=True, help="Declare that there were none, or that all have been made again by hand.")
def site_replay(directory: Path, audit_file: Path | None, since: datetime | None, none: bool) -> None:
    """Make again what a restore undid.

    That is the erasures, opt-outs and withdrawals of tokens.

    A restored site releases nothing until then. AUDIT_FILE has the lost audit entries as JSON Lines, from `site audit
    --show` or from the events in Kafka.
    """
    if none == bool(audit_file) or (none and since):
        raise click.UsageError("give either AUDIT_FILE, or --none alone")
    with open_gateway(directory) as gateway:
        if audit_file:
            wishes = careveil_gateway.replay(gateway, operator(), audit_file, since)
            say(f"Erased {len(wishes.erased)} patient(s) again, and kept {len(wishes.opted_out)} out of training.")
            if wishes.withdrawals:
                say(f"Made {len(wishes.withdrawals)} withdrawal(s) of tokens again.")
            if wishes.suspended:
                say("Patients who consented for a period are out of training until their Consents are sent again.")
        elif careveil_gateway.declare_none(gateway, operator()):
            say("Your declaration is in the audit log, and the site may release again.")
        else:
            say("The site was not held back by a restore.")
