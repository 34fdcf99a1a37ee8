import json
from pathlib import Path

import click

from careveil_cli.patients import about_a_patient, or_by_reference, subject_of
from careveil_cli.terminal import operator


@click.command()
@about_a_patient
@or_by_reference
def command(directory: Path, number: str, system: str | None, reference: bool, source: str | None) -> None:
    """Print all that the site holds about a patient, as JSON.

    NUMBER is the patient's record number.
    """
    from careveil_cli.intake import open_gateway
    from careveil_gateway.patients import rights

    with open_gateway(directory) as gateway:
        subject = subject_of(gateway, number, system, reference, source)
        click.echo(json.dumps(rights.export(gateway, operator(), subject), indent=2))
