from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
def command(directory: Path) -> None:
    """Bring the cloud's database to this version's schema.

    It changes wholly or not at all. The cloud also does this on starting.
    """
    from careveil_cli.migrating import migrate
    from careveil_cloud.service import Cloud

    migrate(Cloud(directory))
