"""From pseudonyms back to people. Every look-up is in the audit log before its answer is given."""

import unicodedata
from collections.abc import Collection

from sqlalchemy import select

from careveil_gateway.identity.register import IDENTITY, Identity
from careveil_gateway.identity.tables import people
from careveil_gateway.service import Gateway

MAX_FOUND = 50


def look_up(gateway: Gateway, user: str, pseudonyms: Collection[str]) -> dict[str, Identity]:
    """Those of the pseudonyms that have a link back. A merged one gives the surviving record's number."""
    with gateway.database.read() as connection:
        register = gateway.register(connection)
        register.load_people(connection, set(pseudonyms))
    known = {pseudonym: register.identity(register.survivor(pseudonym)) for pseudonym in pseudonyms}
    return _audited(gateway, user, "identity.lookup", {key: it for key, it in known.items() if it != Identity()})


def search(gateway: Gateway, user: str, text: str) -> dict[str, Identity]:
    """The patient with this record number, or those who have each of its words at the start of one of their names.

    Names are opened one by one: an index of them would show which patients have names alike.
    """
    number, wanted = _folded(text.strip()), [f" {word}" for word in _folded(text).split()]
    by_number, by_name = [], []
    with gateway.database.read() as connection:
        linked = select(people.c.pseudonym, people.c.link).where(people.c.link.is_not(None))
        for pseudonym, link in connection.execute(linked).yield_per(5000) if wanted else ():
            identity = gateway.keys.open(link, pseudonym, IDENTITY)
            name = f" {_folded(identity.name or '')}"
            if _folded(identity.record_number or "") == number:
                by_number.append(pseudonym)
            elif all(word in name for word in wanted):
                by_name.append((name, pseudonym))
        found = (by_number or [pseudonym for _, pseudonym in sorted(by_name)])[:MAX_FOUND]
        register = gateway.register(connection)
        register.load_people(connection, set(found))
    return _audited(
        gateway, user, "identity.search", {it: register.identity(it) for it in map(register.survivor, found)}
    )


def _folded(text: str) -> str:
    """Without letter case, accents, or the commas and hyphens between names."""
    if not text.isascii():
        text = "".join(it for it in unicodedata.normalize("NFKD", text) if not unicodedata.combining(it))
    return text.casefold().replace(",", " ").replace("-", " ")


def _audited(gateway: Gateway, user: str, action: str, found: dict[str, Identity]) -> dict[str, Identity]:
    with gateway.database.write() as connection:
        gateway.audit.record(connection, user, action, found)
    return found
