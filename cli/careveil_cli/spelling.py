"""The options by which someone says how a table spells its numbers and dates."""

from collections.abc import Callable

import click

_decimal = click.option(
    "--decimal", type=click.Choice(["point", "comma"]), help="A table's decimal mark, for cells like 1,234 and 1.234."
)
_dates = click.option(
    "--dates", type=click.Choice(["day-first", "month-first"]), help="A table's order in dates like 01/02/2024."
)


def spelling_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets the fields of `careveil.tables.Spelling`."""
    return _decimal(_dates(command))
