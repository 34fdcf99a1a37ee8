from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option(
    "--only", type=click.Choice(["gateway", "edge", "dashboard"]), help="Just this service, as in its own container."
)
def command(directory: Path, only: str | None) -> None:
    """Check the site's settings, keys, databases and connections.

    It fails if there is a fault, and not for a warning. It migrates nothing, and the site may be running.
    """
    from careveil.service.checks import check_node
    from careveil_cli.checks import show
    from careveil_dashboard.service import Dashboard
    from careveil_edge.operation.checks import check_edge
    from careveil_edge.service import Edge
    from careveil_gateway.operation.checks import check_gateway
    from careveil_gateway.service import Gateway

    show(check_node(directory, {Gateway: check_gateway, Edge: check_edge, Dashboard: None}, only))
