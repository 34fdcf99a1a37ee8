"""Whose `Observation/1` is meant, where several servers or senders number their own resources.

The first to use an id keeps it as it is, and another origin's gets a number in front. Two addresses decide whether the
origins differ, else two senders' names. What has neither, such as a file imported under no name, fits any origin.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, select

from careveil.errors import InputError
from careveil_gateway.identity.keys import Keys
from careveil_gateway.intake.items import (
    Deletion,
    Drug,
    Entry,
    Item,
    Link,
    Permission,
    Person,
    Reject,
    Statement,
    Subject,
)
from careveil_gateway.intake.sources import Source
from careveil_gateway.intake.tables import claims
from careveil_gateway.rows import rows_with, write_rows

_NAME = re.compile(r"(?:https?://([^|]+)/)?(([A-Z][A-Za-z]+)/([^/]+))")
_UNIQUE = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|cv-[0-9a-f]{32}")
_UNIQUE_NAME = re.compile(rf"urn:.*|[A-Z][A-Za-z]+/(?:{_UNIQUE.pattern})")
_NAMING = (Person, Permission, Link, Drug, Deletion)


class _Origin(NamedTuple):
    """Keyed hashes; empty where unknown."""

    server: str
    sender: str


class Claims:
    """The claims that one piece of work needs, changed in memory until it is saved."""

    def __init__(self, keys: Keys) -> None:
        self._digest = lru_cache(maxsize=2**16)(partial(keys.digest, "claim"))
        self._places: dict[str, dict[_Origin, int]] = {}
        self._new: list[tuple[str, str, str, int]] = []

    def placed(self, items: Sequence[Item], source: Source, connection: Connection | None) -> list[Item]:
        """The items with each id as the site knows it. One whose id could be either of two becomes a `Reject`."""
        if connection is not None and connection.scalar(select(claims.c.name).limit(1)) is not None:
            self._load(connection, items, source)
        placed, place = list(items), partial(self._place, source)
        # Patients and medications first, since the others refer to them.
        shared = [(at, item) for at, item in enumerate(items) if _may_share_an_id(item)]
        for at, item in sorted(shared, key=lambda pair: not isinstance(pair[1], Person | Drug)):
            try:
                placed[at] = _renamed(item, place)
            except InputError as error:
                placed[at] = Reject(item.position, str(error))
        return placed

    def meant(self, subject: Subject, source: Source, connection: Connection) -> Subject:
        """The patient whom this source asks about."""
        self._load(connection, [Person("", subject)], source)
        return _subject(subject, partial(self._place, source), False)

    def save(self, connection: Connection) -> None:
        write_rows(connection, claims, self._new)

    def _load(self, connection: Connection, items: Sequence[Item], source: Source) -> None:
        names: set[str] = set()

        def note(name: str, _: bool) -> str:
            if found := _NAME.fullmatch(name):
                names.update(() if _UNIQUE.fullmatch(found[4]) else [found[2]], [found[3]])
            return name

        for item in items:
            _renamed(item, note)
        wanted = {self._digest(source.scope, name) for name in names} - self._places.keys()
        for name, server, sender, place in rows_with(connection, claims.c.name, wanted):
            self._places.setdefault(name, {})[_Origin(server, sender)] = place

    def _place(self, source: Source, text: str, is_sent: bool) -> str:
        """`is_sent` is true of the resource itself, and false of a reference to it or its deletion."""
        if not (found := _NAME.fullmatch(text)):
            return text
        address, name, kind, id = found.groups()
        if _UNIQUE.fullmatch(id):
            return name
        server, sender = (self._digest(it) if it else "" for it in (address and address.lower(), source.name))
        if sender:
            sends, by_sender = self._digest(source.scope, kind), _Origin("", sender)
            if is_sent:
                self._claim(sends, by_sender, 0)
            elif by_sender not in self._places.get(sends, ()):
                sender = ""  # A laboratory that sends no Patient can only mean another's.
        if not (server or sender or self._places):
            return name
        key, origin = self._digest(source.scope, name), _Origin(server, sender)
        places = self._places.get(key, {})
        if kind == "Patient" and not (server or source.name) and len(set(places.values())) > 1:
            # Files under no name then mean their own patient, whose record number says who that is.
            self._claim(key, origin, max(places.values()) + 1)
            place = places[origin]
        else:
            place = _place_among(places, origin)
        if server or sender:
            self._claim(key, origin if is_sent or not server else _Origin(server, ""), place)
        return f"{place}:{name}" if place else name

    def _claim(self, key: str, origin: _Origin, place: int) -> None:
        if origin not in (places := self._places.setdefault(key, {})):
            places[origin] = place
            self._new.append((key, *origin, place))


def _place_among(places: dict[_Origin, int], origin: _Origin) -> int:
    if not places:
        return 0
    fitting = set(places.values())
    for field in (0, 1):
        if origin[field]:
            known = {other: place for other, place in places.items() if other[field] and place in fitting}
            if same := {place for other, place in known.items() if other[field] == origin[field]}:
                fitting = same
                break
            fitting -= set(known.values())
    if len(fitting) > 1:
        raise InputError(
            "it has an id that several servers or senders use; give the server's address in fullUrl or the "
            "reference, or send it under the name that sent the resource (--source)"
        )
    return fitting.pop() if fitting else max(places.values()) + 1


def _may_share_an_id(item: Item) -> bool:
    """False where placing would change nothing, as for most entries of a system whose ids are UUIDs."""
    if not isinstance(item, Entry):
        return isinstance(item, _NAMING)
    drugs = [it.drug for it in item.statements if isinstance(it, Statement) and it.drug]
    return not all(map(_UNIQUE_NAME.fullmatch, (item.key or "urn:", *item.subject.references, *drugs)))


def _subject(subject: Subject, rename: Callable[[str, bool], str], is_sent: bool) -> Subject:
    references = tuple([rename(reference, is_sent) for reference in subject.references])
    return subject if references == subject.references else Subject(subject.identifiers, references)


def _renamed(item: Item, rename: Callable[[str, bool], str]) -> Item:
    if isinstance(item, Entry):
        statements = [
            replace(it, drug=rename(it.drug, False)) if isinstance(it, Statement) and it.drug else it
            for it in item.statements
        ]
        key = rename(item.key, True) if item.key and not item.key_is_patients else item.key
        return replace(item, key=key, subject=_subject(item.subject, rename, False), statements=statements)
    if isinstance(item, Person | Permission):
        return replace(item, subject=_subject(item.subject, rename, isinstance(item, Person)))
    if isinstance(item, Link):
        retired, surviving = (_subject(it, rename, False) for it in (item.retired, item.surviving))
        return replace(item, retired=retired, surviving=surviving)
    if isinstance(item, Drug):
        return replace(item, reference=rename(item.reference, True))
    return replace(item, key=rename(item.key, False)) if isinstance(item, Deletion) else item
