from pathlib import Path

import click

from careveil_cli.options import only_option
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@only_option
def command(directory: Path, only: str | None) -> None:
    """Bring the site's databases to this version's schema.

    Each changes wholly or not at all. Services also do this on starting.
    """
    from careveil_cli.migrating import migrate
    from careveil_cli.nodes import storing_services

    for kind in storing_services(only):
        migrate(kind(directory))
