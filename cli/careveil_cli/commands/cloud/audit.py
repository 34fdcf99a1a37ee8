from pathlib import Path

import click

from careveil_cli.audit import show_option, verify
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@show_option
def command(directory: Path, show: bool) -> None:
    """Verify the cloud's audit log.

    It fails if an entry was edited or removed.
    """
    from careveil_cloud.service import Cloud

    verify(Cloud(directory), show)
