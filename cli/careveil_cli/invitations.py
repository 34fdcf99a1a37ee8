"""What the commands that take an invitation share."""

import os
import sys
from pathlib import Path

import click

cloud_key_option = click.option(
    "--cloud-key",
    metavar="FINGERPRINT",
    help="The cloud's key as its admin has confirmed it. Needed to pin another key than before.",
)


def invitation_text(given: str) -> str:
    if given == "-":
        return sys.stdin.read()
    # Unlike Path.is_file, this takes a text that is too long for a name as no file.
    return Path(given).read_text("utf-8-sig", errors="replace") if os.path.isfile(given) else given  # noqa: PTH113
