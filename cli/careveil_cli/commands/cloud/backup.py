from pathlib import Path

import click

from careveil_cli.backups import NEW_BACKUP, back_up, passphrase_option
from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("file", type=NEW_BACKUP)
@passphrase_option
def command(directory: Path, file: Path, passphrase_file: Path | None) -> None:
    """Write an encrypted backup of the cloud to FILE (or -).

    It holds the keys, settings, models and runs. The cloud may be running.
    """
    from careveil_cloud.service import Cloud

    back_up([Cloud], directory, file, passphrase_file)
