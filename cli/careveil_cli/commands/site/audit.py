import dataclasses
import json
from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("--show", is_flag=True, help="Also print every entry, as JSON Lines.")
def command(directory: Path, show: bool) -> None:
    """Verify the audit logs of the gateway and the edge node. Fails if an entry was edited or removed."""
    from careveil.service.audit import BrokenChainError
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    for service in (Gateway(directory), Edge(directory)):
        count = 0
        with service.database.read() as connection:
            try:
                for entry in service.audit.entries(connection):
                    count = entry.number
                    if show:
                        click.echo(json.dumps({"service": service.section, **dataclasses.asdict(entry)}))
            except BrokenChainError as error:
                raise BrokenChainError(f"{service.section}: {error}") from None
        (say if show else click.echo)(f"{service.section}: {count} entries, all as written")
