"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_private(path: Path, content: bytes) -> None:
    """Replace `path` durably with a file that only its owner can read."""
    with _staged(path, content) as staged:
        staged.replace(path)


def secret(path: Path) -> bytes:
    """The 32 random bytes kept at `path`, made on first use. Processes that race all get the same ones."""
    if not path.exists():
        with _staged(path, secrets.token_bytes(32)) as staged, suppress(FileExistsError):
            path.hardlink_to(staged)
    return path.read_bytes()


@contextmanager
def _staged(path: Path, content: bytes) -> Iterator[Path]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
