from pathlib import Path

import click

from careveil.roles import Role
from careveil_cli.terminal import DIRECTORY
from careveil_cli.tokens import issue, token_options


@click.command()
@click.argument("directory", type=DIRECTORY)
@token_options(Role.RESEARCHER)
def command(directory: Path, user: str, roles: tuple[str, ...], days: float) -> None:
    """Print a token with which USER calls the cloud's API."""
    from careveil_cloud.service import Cloud

    click.echo(issue(Cloud(directory), user, roles, days))
