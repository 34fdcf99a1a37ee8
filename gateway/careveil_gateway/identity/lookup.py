"""From pseudonyms back to people. Every look-up is in the audit log before its answer is given."""

import unicodedata
from collections.abc import Collection, Iterable
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, select

from careveil.clinical.identities import MAX_FOUND
from careveil_gateway.identity.register import IDENTITY, Identity
from careveil_gateway.identity.tables import people
from careveil_gateway.service import Gateway

_OPENED: WeakKeyDictionary[Gateway, dict[bytes, tuple[str, str, str]]] = WeakKeyDictionary()
"""By sealed link, in the memory of the process that holds the key. What is erased is gone with the next search."""


def look_up(gateway: Gateway, user: str, pseudonyms: Collection[str]) -> dict[str, Identity]:
    """Those of the pseudonyms that have a link back. A merged one gives the surviving record's number."""
    with gateway.database.read() as connection:
        register = gateway.register(connection)
        register.load_people(connection, set(pseudonyms))
    known = {pseudonym: register.identity(register.survivor(pseudonym)) for pseudonym in pseudonyms}
    return _audited(gateway, user, "identity.lookup", {key: it for key, it in known.items() if it != Identity()})


def search(gateway: Gateway, user: str, text: str) -> dict[str, Identity]:
    """The patient with this record number, or those who have each of its words at the start of one of their names.

    Nothing is stored for this: an index of names would show which patients have names alike.
    """
    number, wanted = _folded(text.strip()), [f" {word}" for word in _folded(text).split()]
    by_number, by_name = [], []
    with gateway.database.read() as connection:
        for pseudonym, record_number, name in _opened(gateway, connection) if wanted else ():
            if record_number == number:
                by_number.append(pseudonym)
            elif wanted[0] in name and all(word in name for word in wanted):
                by_name.append((name, pseudonym))
        found = (by_number or [pseudonym for _, pseudonym in sorted(by_name)])[:MAX_FOUND]
        register = gateway.register(connection)
        register.load_people(connection, set(found))
    return _audited(
        gateway, user, "identity.search", {it: register.identity(it) for it in map(register.survivor, found)}
    )


def _opened(gateway: Gateway, connection: Connection) -> Iterable[tuple[str, str, str]]:
    """Each pseudonym with its folded number and name. Only links that are new since the last search are opened."""
    before, now = _OPENED.get(gateway, {}), {}
    linked = select(people.c.pseudonym, people.c.link).where(people.c.link.is_not(None))
    for pseudonym, link in connection.execute(linked).all():
        if (known := before.get(link)) is None or known[0] != pseudonym:
            identity = gateway.keys.open(link, pseudonym, IDENTITY)
            known = pseudonym, _folded(identity.record_number or ""), f" {_folded(identity.name or '')}"
        now[link] = known
    _OPENED[gateway] = now
    return now.values()


def _folded(text: str) -> str:
    """Without letter case, accents, or the commas and hyphens between names."""
    if not text.isascii():
        text = "".join(it for it in unicodedata.normalize("NFKD", text) if not unicodedata.combining(it))
    return text.casefold().replace(",", " ").replace("-", " ")


def _audited(gateway: Gateway, user: str, action: str, found: dict[str, Identity]) -> dict[str, Identity]:
    gateway.audit_now(user, action, found)
    return found
