"""Backing up and restoring from the shell, at a site and in the cloud alike."""

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from careveil.errors import ConflictError, InputError
from careveil.files import write_private
from careveil_cli.terminal import FILE, operator, progress, say

if TYPE_CHECKING:
    from careveil.service.backups.archive import Archive
    from careveil.service.base import StoringService

Kinds = Sequence[type["StoringService[Any]"]]

NEW_BACKUP = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
BACKUP = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
_STREAM = Path("-")
_VARIABLE = "CAREVEIL_BACKUP_PASSPHRASE"

passphrase_option = click.option(
    "--passphrase-file", type=FILE, help=f"Holds the passphrase.  [default: ${_VARIABLE}, or else ask]"
)
files_only_option = click.option(
    "--files-only", is_flag=True, help="Check the whole backup, write its keys and settings, and touch no database."
)


def back_up(kinds: Kinds, directory: Path, file: Path, passphrase: Path | None, without: Collection[str] = ()) -> None:
    from careveil.service.backups.archive import seal
    from careveil.service.backups.making import node_parts

    if file != _STREAM and file.exists():
        raise ConflictError(f"{file} exists, and a backup replaces no file; choose another name")
    if file == _STREAM and sys.stdout.isatty():
        raise InputError("standard output is a terminal; send it to a file")
    with ExitStack() as stack:
        services = [stack.enter_context(closing(kind(directory))) for kind in kinds]
        parts = stack.enter_context(closing(node_parts(services, operator(), without)))
        frames = seal(parts, _passphrase(passphrase, is_new=True))
        frames = iter(stack.enter_context(progress()).track(frames, description="Backing up"))
        if file == _STREAM:
            sys.stdout.buffer.writelines(frames)
            sys.stdout.buffer.flush()
        else:
            write_private(file, frames)
    say(
        f"Backed up the {' and '.join(kind.section for kind in kinds)}. Without its passphrase the backup is of no use."
    )


def restore(kinds: Kinds, directory: Path, file: Path, passphrase: Path | None, files_only: bool) -> str:
    """Returns the backup's time."""
    from careveil.service.backups import restoring

    with _opened(file, _passphrase(passphrase, is_new=False)) as archive, progress() as shown:
        shown.add_task("Restoring", total=None)
        if files_only:
            kept = restoring.restore_files(archive, directory)
        else:
            kept = restoring.restore(archive, directory, kinds, operator())
    for name in kept:
        say(f"Kept {directory / name}, which differs from the backup's.")
    time = f"{archive.contents.time:%Y-%m-%dT%H:%M:%SZ}"
    say(f"Restored {'the files of ' if files_only else ''}{archive.contents.node} as of {time}.")
    return time


@contextmanager
def _opened(file: Path, passphrase: str) -> Iterator["Archive"]:
    from careveil.service.backups.archive import Archive

    # It is read once to check it and again to use it. What is spooled is still encrypted.
    with tempfile.TemporaryFile() if file == _STREAM else file.open("rb") as source:
        if file == _STREAM:
            shutil.copyfileobj(sys.stdin.buffer, source)
            source.seek(0)
        yield Archive(source, passphrase)


def _passphrase(file: Path | None, is_new: bool) -> str:
    if file:
        try:
            return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except UnicodeError:
            raise InputError(f"{file} is to hold a passphrase, and is not UTF-8 text") from None
    if given := os.environ.get(_VARIABLE):
        return given
    if not sys.stdin.isatty():
        raise InputError(f"a backup is encrypted; give its passphrase with --passphrase-file, or in {_VARIABLE}")
    return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True))
