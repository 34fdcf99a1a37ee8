"""What every reader of a model file or an encrypted message says about bytes that it cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import DecodeError

from careveil.errors import InputError


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Whatever goes wrong while untrusted bytes are taken apart becomes one plain error."""
    try:
        yield
    except InputError:
        raise
    except (DecodeError, ValueError, TypeError, IndexError, OverflowError, RuntimeError):
        raise InputError(f"this is not {what}, or it is damaged or cut short") from None


def check_version(found: int, known: int, what: str) -> None:
    if found == 0:
        raise InputError(f"this is not {what}")
    if found != known:
        raise InputError(f"this is {what} of version {found}, and this release of Careveil reads version {known}")
