from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("site")
@click.option("--days", type=click.FloatRange(0, 90, min_open=True), default=7, show_default=True, help="Its lifetime.")
@click.option(
    "--replace", is_flag=True, help="Let a site that has joined before join again, with new keys if it has them."
)
def command(directory: Path, site: str, days: float, replace: bool) -> None:
    """Print an invitation with which SITE can join once."""
    from datetime import timedelta

    from careveil.trust import fingerprint
    from careveil_cloud.service import Cloud
    from careveil_cloud.sites.enrolment import invite

    cloud = Cloud(directory)
    click.echo(invite(cloud, site, operator(), timedelta(days=days), replace))
    say(f"Give it to {site}'s admin in private, for `careveil site join`. Cloud key: {fingerprint(cloud.public_key)}")
