from pathlib import Path

import click

from careveil_cli.listing import json_option, print_json, print_table
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("name", required=False)
@json_option
def command(directory: Path, name: str | None, as_json: bool) -> None:
    """List the versions of every model, or of NAME. --json has each one's provenance."""
    from careveil_cloud.registry.models import list_versions
    from careveil_cloud.service import Cloud

    with Cloud(directory).database.read() as connection:
        versions = list_versions(connection, name)
    if as_json:
        print_json(versions)
    else:
        rows = [
            (v.name, v.version, "yes" if v.is_current else "", v.serving, v.created, v.provenance.get("run"))
            for v in versions
        ]
        print_table(["model", "version", "in use", "serving", "created", "run"], rows)
