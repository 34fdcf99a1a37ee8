from datetime import datetime
from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, FILE, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("audit_file", type=FILE)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%dT%H:%M:%S%z"]),
    metavar="TIME",
    required=True,
    help="The backup's, as `site restore` printed it.",
)
def command(directory: Path, audit_file: Path, since: datetime) -> None:
    """Make again the erasures and opt-outs that a restore undid.

    AUDIT_FILE has the lost audit entries as JSON Lines, from `site audit --show` or from the events in Kafka.
    """
    from careveil_cli.intake import open_gateway
    from careveil_gateway.operation.replay import read_wishes, replay

    wishes = read_wishes(audit_file, since)
    with open_gateway(directory) as gateway:
        replay(gateway, operator(), wishes)
    say(f"Erased {len(wishes.erased)} patient(s) again, and kept {len(wishes.opted_out)} out of training.")
