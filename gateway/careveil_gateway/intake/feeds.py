"""What each source has given: when it sends, which concepts each patient got from it, and which codes were dropped.

A code is the source's own text and can hold a name. So it is known by a keyed hash alone until three patients have it.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, select

from careveil.facts import Record
from careveil_gateway.intake.report import Unmapped
from careveil_gateway.keys import IdentityKeys
from careveil_gateway.rows import rows_with, write_rows
from careveil_gateway.schema import dropped_codes, feeds, people, yields

LEAST_PATIENTS = 3
_MOST_CODES_A_PATIENT = 2_000
_DAY = 86_400
_DAYS_TO_LEARN = 8
"""They include a weekend."""
_FEED = select(feeds).where(feeds.c.source == bindparam("source"))


class PatientYield(msgspec.Struct, array_like=True, gc=False):
    kept: set[str] = set()
    dropped: set[str] = set()


_YIELD, _UNMAPPED = msgspec.msgpack.Decoder(PatientYield), msgspec.msgpack.Decoder(Unmapped)


def note_sending(connection: Connection, source: str, records: int, rejected: int) -> None:
    """In a transaction that has taken its turn."""
    now = time.time()
    row = (source, now, 1, 0.0, records, rejected, None)
    if last := connection.execute(_FEED, {"source": source}).first():
        days = last.days + (now // _DAY > last.last_sent // _DAY)
        # An outage is no habit, and must not hide the next one.
        pause = max(last.longest_pause, min(now - last.last_sent, usual_silence(last) or float("inf")))
        row = (source, now, days, pause, last.records + records, last.rejected + rejected, None)
    write_rows(connection, feeds, [row])


def usual_silence(feed: Row[Any]) -> float | None:
    """The seconds after which a source is silent by its own habits, once it has shown them."""
    return float(max(_DAY, 2 * feed.longest_pause)) if feed.source and feed.days >= _DAYS_TO_LEARN else None


def note_yields(
    connection: Connection,
    keys: IdentityKeys,
    source: str,
    records: Sequence[Record],
    dropped: Mapping[str, set[Unmapped]],
) -> None:
    """`dropped` is by pseudonym. Sending the same again changes nothing."""
    hashes = {it: keys.digest("dropped", source, it)[:16] for it in set[Unmapped]().union(*dropped.values())}
    given = {patient: PatientYield(set(), {hashes[it] for it in codes}) for patient, codes in dropped.items()}
    for record in records:
        if record.patient:
            if record.patient not in given:
                given[record.patient] = PatientYield()
            given[record.patient].kept.update([fact.concept for fact in record.facts])
    stored = {it.patient: _opened(keys, it) for it in rows_with(connection, yields.c.patient, given) if it[1] == source}
    rows, newly = [], Counter[str]()
    for patient, new in given.items():
        old = stored.get(patient) or PatientYield()
        further = sorted(new.dropped - old.dropped)[: _MOST_CODES_A_PATIENT - len(old.dropped)]
        if further or not new.kept <= old.kept:
            newly.update(further)
            both = PatientYield(old.kept | new.kept, old.dropped.union(further))
            rows.append((patient, source, keys.seal(both, f"yield {patient} {source}")))
    write_rows(connection, yields, rows)
    counts = {row.key: row.patients for row in rows_with(connection, dropped_codes.c.key, newly)}
    totals = ((key, counts.get(key, 0), code) for code, key in hashes.items() if key in newly)
    changed = [
        (key, count + newly[key], keys.seal(code, key) if count + newly[key] >= LEAST_PATIENTS else None)
        for key, count, code in totals
        if count < LEAST_PATIENTS
    ]
    write_rows(connection, dropped_codes, changed)


def yields_of_source(connection: Connection, keys: IdentityKeys, source: str) -> Iterator[tuple[str, PatientYield]]:
    """One for each person, under the pseudonym that their records are merged into. A retraction takes nothing out."""
    merges = dict(
        connection.execute(select(people.c.pseudonym, people.c.surviving).where(people.c.surviving > "")).all()
    )
    involved, merged = {*merges, *merges.values()}, dict[str, PatientYield]()
    for row in connection.execute(select(yields).where(yields.c.source == source).execution_options(yield_per=1000)):
        found, patient = _opened(keys, row), row.patient
        if patient not in involved:
            yield patient, found
            continue
        while patient in merges:
            patient = merges[patient]
        whole = merged.setdefault(patient, PatientYield())
        whole.kept |= found.kept
        whole.dropped |= found.dropped
    yield from merged.items()


def codes_behind(connection: Connection, keys: IdentityKeys, hashes: list[str]) -> dict[str, Unmapped]:
    rows = rows_with(connection, dropped_codes.c.key, hashes)
    return {row.key: keys.open(row.code, row.key, _UNMAPPED) for row in rows if row.code}


def _opened(keys: IdentityKeys, row: Row[Any]) -> PatientYield:
    return keys.open(row.seen, f"yield {row.patient} {row.source}", _YIELD)
