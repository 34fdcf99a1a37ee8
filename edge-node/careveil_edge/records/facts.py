"""Storing facts and reading them back."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, func, select

from careveil.errors import InputError
from careveil.facts import CARE_TEAM, Batch, Record
from careveil.service.database import in_chunks, upsert
from careveil_edge.records import care_teams, patients
from careveil_edge.records.lines import read_lines, write_lines
from careveil_edge.schema import records
from careveil_edge.service import Edge

if TYPE_CHECKING:
    import polars as pl

_LONGEST_KEY = 64
_PATIENTS_A_FRAME = 2000


class _Stored(NamedTuple):
    patient: str
    version: str
    facts: str


_NOTHING = _Stored("", "", "")


def store_batch(edge: Edge, user: str, batch: Batch) -> int:
    """Apply a batch wholly and durably, or not at all. Returns how many records, merges and consents it changed."""
    arriving = [(record, _prepare(record, position)) for position, record in enumerate(batch.records, 1)]
    named = {record.patient for record in batch.records if record.patient}
    named.update(consent.patient for consent in batch.consents)
    named.update(patient for merge in batch.merges for patient in (merge.retired, merge.surviving))
    if not all(0 < len(patient) <= _LONGEST_KEY for patient in named):
        raise InputError(f"a pseudonym has 1 to {_LONGEST_KEY} characters")
    with edge.database.write() as connection:
        # First, because the audit log's lock makes writers take turns on any database.
        counts = {"records": len(arriving), "merges": len(batch.merges), "consents": len(batch.consents)}
        edge.audit.record(connection, user, "facts.store", sorted(named), **counts)
        changed = sum(patients.merge(connection, merge) for merge in batch.merges)
        changed += sum(patients.set_consent(connection, consent) for consent in batch.consents)
        survivors = patients.survivors(connection, named)
        written, affected = _write_records(connection, arriving, survivors)
        if others := affected - set(survivors.values()):
            edge.audit.record(connection, user, "facts.retract", sorted(others))
        patients.mark_changed(connection, affected)
    return changed + written


def store_own(connection: Connection, record: Record) -> None:
    """Store a record that the edge node itself has made about a patient whom it holds. The caller audits it."""
    survivors = patients.survivors(connection, [record.patient or ""])
    patients.mark_changed(connection, _write_records(connection, [(record, _prepare(record, 1))], survivors)[1])


def read_facts(connection: Connection, pseudonyms: Collection[str]) -> "pl.DataFrame":
    """These patients' facts: patient, concept, date, value, category, comparator, end and recorded."""
    import polars as pl

    return pl.concat([read_lines([]), *facts_in_parts(connection, pseudonyms)])


def facts_in_parts(connection: Connection, pseudonyms: Collection[str]) -> Iterator["pl.DataFrame"]:
    """As `read_facts`, in frames that each hold all the facts of some patients, so that memory stays bounded."""
    joined = select(records.c.patient, func.aggregate_strings(records.c.facts, "")).group_by(records.c.patient)
    for chunk in in_chunks(pseudonyms, _PATIENTS_A_FRAME):
        yield read_lines(
            [(row[0], row[1] or "") for row in connection.execute(joined.where(records.c.patient.in_(chunk)))]
        )


def _prepare(record: Record, position: int) -> str:
    try:
        if record.facts and not record.patient:
            raise InputError("only a retraction may lack a patient")
        if not 0 < len(record.source) <= _LONGEST_KEY:
            raise InputError(f"a source has 1 to {_LONGEST_KEY} characters")
        lines = write_lines(record.facts)
        return "" if _assigns(record) else lines
    except InputError as error:
        raise InputError(f"record {position} of the batch: {error}") from None


def _assigns(record: Record) -> bool:
    """Such a record names care teams and nothing else. They are kept apart from the facts."""
    return bool(record.facts) and record.facts[0].concept == CARE_TEAM


def _write_records(
    connection: Connection, arriving: list[tuple[Record, str]], survivors: dict[str, str]
) -> tuple[int, set[str]]:
    """Returns the number of records written, and the patients whose facts are different now."""
    before: dict[str, _Stored] = {}
    for chunk in in_chunks({record.source for record, _ in arriving}):
        found = connection.execute(select(records).where(records.c.source.in_(chunk)))
        before.update((source, _Stored(patient, version, facts)) for patient, source, version, facts in found)
    after, assigning, reassigned = dict(before), care_teams.assigning(connection, before.keys()), dict[str, Record]()
    for record, lines in arriving:
        held = after.get(record.source, _NOTHING)
        if (version := record.after(held.version, bool(held.facts) or record.source in assigning)) is not None:
            if _assigns(record) or record.source in assigning:
                assigning.add(record.source)
                reassigned[record.source] = record
            after[record.source] = _Stored(
                survivors[record.patient] if record.patient else held.patient, version, lines
            )

    care_teams.assign(connection, reassigned.values(), survivors)
    rows, affected = [], set()
    for source, new in after.items():
        if (old := before.get(source)) != new:
            rows.append({"patient": new.patient, "source": source, "version": new.version, "facts": new.facts})
            if old and (old.patient, old.facts) == (new.patient, new.facts):
                continue  # Each night's export brings a new version of everything.
            if new.facts:
                affected.add(new.patient)
            if old and old.facts:
                affected.add(old.patient)
    if rows:
        statement = upsert(connection, records)
        changes = {name: statement.excluded[name] for name in _Stored._fields}
        connection.execute(statement.on_conflict_do_update(index_elements=[records.c.source], set_=changes), rows)
    return len(rows), affected
