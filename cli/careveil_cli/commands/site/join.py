import sys
from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("invitation")
def command(directory: Path, invitation: str) -> None:
    """Join the cloud that made INVITATION, and pin its key. `-` reads it from standard input."""
    from careveil.trust import fingerprint, site_fingerprint
    from careveil_edge.service import Edge

    uplink = Edge(directory).uplink
    joined = uplink.join(sys.stdin.read() if invitation == "-" else invitation, operator())
    click.echo(f"Joined {joined.url} as {joined.site}.")
    click.echo(f"The cloud's key: {fingerprint(joined.cloud_key)}")
    click.echo(f"This site's key: {site_fingerprint(uplink.public_keys(joined.site))}")
