"""Migrating a database from the shell, at a site and in the cloud alike."""

from contextlib import closing
from typing import Any

import click
from alembic.migration import MigrationContext

from careveil.service.base import StoringService


def migrate(service: StoringService[Any]) -> None:
    """Opening the database migrates it."""
    with closing(service), service.database.read() as connection:
        click.echo(f"{service.section}: schema {MigrationContext.configure(connection).get_current_revision()}")
