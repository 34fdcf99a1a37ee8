from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
def command(directory: Path) -> None:
    """Replace the key with which the cloud signs models.

    The cloud may be running. Sites follow by themselves.
    """
    from careveil_cloud.service import Cloud
    from careveil_cloud.sites.signing import rotate

    click.echo(f"The cloud's key: {rotate(Cloud(directory), operator())}")
    say("Unused invitations are withdrawn. Make a backup now: an earlier one has a key that sites no longer accept.")
    say("If the old key was stolen, have each site's admin compare this fingerprint with `careveil site status`.")
