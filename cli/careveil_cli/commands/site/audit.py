from pathlib import Path

import click

from careveil_cli.audit import show_option, verify
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@show_option
@click.option("--only", type=click.Choice(["gateway", "edge"]), help="One service's, as in its own container.")
def command(directory: Path, show: bool, only: str | None) -> None:
    """Verify the audit logs of the gateway and the edge node.

    It fails if an entry was edited or removed.
    """
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    for kind in (Gateway, Edge):
        if only in (None, kind.section):
            verify(kind(directory), show)
