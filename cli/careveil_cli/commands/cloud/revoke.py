from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("site")
def command(directory: Path, site: str) -> None:
    """Refuse SITE's requests, and withdraw its invitation."""
    from careveil_cloud.service import Cloud
    from careveil_cloud.sites.enrolment import revoke

    revoke(Cloud(directory), site, operator())
    say(f"{site} is revoked. It keeps the models that it has.")
