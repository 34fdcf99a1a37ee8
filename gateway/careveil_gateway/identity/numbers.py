"""Pseudonyms for patients who are named by a number alone, as in a table."""

from collections.abc import Iterable

from sqlalchemy import Connection

from careveil.errors import InputError
from careveil_gateway.identity.register import take_turn
from careveil_gateway.intake.items import numbered
from careveil_gateway.service import Gateway


def pseudonyms_of(
    gateway: Gateway, connection: Connection, numbers: Iterable[str], system: str | None, place: str = "the input"
) -> dict[str, str]:
    """By number. Patients who are not known yet are enrolled."""
    take_turn(connection)
    register = gateway.register(connection)
    named = {number: register.handles(numbered(number, system)) for number in numbers}
    register.load(connection, named.values())
    if any(map(register.is_nameless, named.values())):
        raise InputError(f"{place} has an identifier that several patients share")
    pseudonyms = {number: register.survivor(register.enrol(handles)) for number, handles in named.items()}
    register.save(connection)
    return pseudonyms
