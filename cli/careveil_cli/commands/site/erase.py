import sys
from pathlib import Path

import click

from careveil_cli.patients import about_a_patient, or_by_reference, subject_of
from careveil_cli.terminal import operator


@click.command()
@about_a_patient
@or_by_reference
@click.option("--yes", is_flag=True, help="Erase without asking.")
def command(directory: Path, number: str, system: str | None, reference: bool, source: str | None, yes: bool) -> None:
    """Erase what the site holds about a patient.

    NUMBER is the patient's record number. At a terminal, it asks first. The pseudonym stays, with any opt-out and the
    privacy budget that it has spent. Trained models do not change.
    """
    from careveil_cli.intake import open_gateway
    from careveil_gateway.patients import rights

    with open_gateway(directory) as gateway:
        subject = subject_of(gateway, number, system, reference, source)
        if sys.stdin.isatty() and not yes:
            click.confirm(f"Erase all that the site holds about {number}? It cannot be undone.", abort=True, err=True)
        erased = rights.erase(gateway, operator(), subject)
    click.echo(f"Erased {erased['records']:,} records, {erased['rows']:,} table rows, predictions and the link back.")
