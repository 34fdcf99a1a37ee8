"""What commands share: results go to standard output, progress and messages to standard error."""

import getpass
import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.progress import Progress


class _NodeDirectory(click.Path):
    """Keys are written for their writer alone, so a command run as root would lock the node out of its own files."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = super().convert(value, param, ctx)
        directory = Path(value)
        if not directory.exists() or (owner := directory.stat().st_uid) == os.geteuid():
            return path
        name = f"#{owner}"
        with suppress(KeyError):
            name = pwd.getpwuid(owner).pw_name
        if not os.access(directory, os.R_OK | os.X_OK):
            raise click.ClickException(
                f"{directory} belongs to the user {name}; run this as that user, or hand it over with `chown -R`"
            )
        if os.geteuid() == 0:
            raise click.ClickException(
                f"{directory} belongs to the user {name}, who could not read what root writes there; "
                f"run this with `sudo -u '{name}'`"
            )
        return path


FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
STUDY_FILE = click.Path(dir_okay=False, path_type=Path)
"""It need not exist, since it may be the name of a ready study."""
DIRECTORY = _NodeDirectory(exists=True, file_okay=False, readable=False, path_type=Path)
NEW_DIRECTORY = _NodeDirectory(file_okay=False, readable=False, path_type=Path)


def say(message: str) -> None:
    click.echo(message, err=True)


def progress() -> "Progress":
    """A progress display that shows on a terminal and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def operator() -> str:
    """The name under which the audit log records what a command does."""
    return f"shell:{getpass.getuser()}"
