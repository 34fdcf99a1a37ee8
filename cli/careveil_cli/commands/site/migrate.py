from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("--only", type=click.Choice(["gateway", "edge"]), help="Just this database, as in a container.")
def command(directory: Path, only: str | None) -> None:
    """Bring the site's databases to this version's schema.

    Each changes wholly or not at all. Services also do this on starting.
    """
    from careveil_cli.migrating import migrate
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    for service in (Gateway, Edge):
        if only in (None, service.section):
            migrate(service(directory))
