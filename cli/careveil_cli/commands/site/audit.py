from pathlib import Path

import click

from careveil_cli.audit import show_option, verify
from careveil_cli.options import only_option
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@show_option
@only_option
def command(directory: Path, show: bool, only: str | None) -> None:
    """Verify the audit logs of the gateway and the edge node.

    It fails if an entry was edited or removed.
    """
    from careveil_cli.nodes import storing_services

    for kind in storing_services(only):
        verify(kind(directory), show)
