"""Verifying an audit log from the shell, at a site and in the cloud alike."""

import dataclasses
import json
from typing import TYPE_CHECKING, Any

import click

from careveil_cli.terminal import say

if TYPE_CHECKING:
    from careveil.service.base import StoringService

show_option = click.option("--show", is_flag=True, help="Also print every entry, as JSON Lines.")


def verify(service: "StoringService[Any]", show: bool) -> None:
    from careveil.service.audit import BrokenChainError

    count = 0
    with service.database.read() as connection:
        try:
            for entry in service.audit.entries(connection):
                count = entry.number
                if show:
                    click.echo(json.dumps({"service": service.section, **dataclasses.asdict(entry)}))
        except BrokenChainError as error:
            raise BrokenChainError(f"{service.section}: {error}") from None
    (say if show else click.echo)(f"{service.section}: {count} entries, all as written")
