"""What commands share: results go to standard output, progress and messages to standard error."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.progress import Progress

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_DIRECTORY = click.Path(file_okay=False, path_type=Path)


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
