import json
from pathlib import Path

import click

from careveil_cli.patients import about_a_patient
from careveil_cli.terminal import operator


@click.command()
@about_a_patient
def command(directory: Path, number: str, system: str | None) -> None:
    """Print, as JSON, all that the site in DIRECTORY holds about the patient with this record NUMBER."""
    from careveil_cli.intake import open_gateway
    from careveil_gateway.intake.items import numbered
    from careveil_gateway.patients import rights

    with open_gateway(directory) as gateway:
        click.echo(json.dumps(rights.export(gateway, operator(), numbered(number, system)), indent=2))
