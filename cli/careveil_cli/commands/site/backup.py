from pathlib import Path

import click

from careveil_cli.backups import NEW_BACKUP, back_up, passphrase_option
from careveil_cli.options import only_option
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("file", type=NEW_BACKUP)
@passphrase_option
@only_option
def command(directory: Path, file: Path, passphrase_file: Path | None, only: str | None) -> None:
    """Write an encrypted backup of the site to FILE (or -).

    It holds the keys, settings and records. The site may be running.
    """
    from careveil_cli.nodes import SITE_SERVICES, storing_services

    others = [name for name in SITE_SERVICES if only not in (None, name)]
    back_up(storing_services(only), directory, file, passphrase_file, without=others)
