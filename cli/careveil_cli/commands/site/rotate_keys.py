import sys
from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option(
    "--invitation",
    help="From `cloud invite --replace`, if the cloud no longer accepts the old keys. `-` reads standard input.",
)
def command(directory: Path, invitation: str | None) -> None:
    """Replace the site's signing and encryption keys, while it runs. The pseudonym key never changes."""
    from careveil_edge.service import Edge
    from careveil_edge.uplink.rotation import rotate

    fingerprint = rotate(Edge(directory), operator(), sys.stdin.read() if invitation == "-" else invitation)
    click.echo(f"This site's key: {fingerprint}")
    say("Give it to the other sites' admins: each has to approve the next run with this site.")
