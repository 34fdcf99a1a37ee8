"""Who the site's patients are: which pseudonyms are one person, and who has opted out or been erased, and when."""

import json
import time
from collections.abc import Collection, Iterable
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, and_, bindparam, or_, select, update

from careveil.errors import NotFoundError
from careveil.facts import Consent, Merge
from careveil.service.database import Database, in_chunks, upsert
from careveil_edge import job_queue, ledger
from careveil_edge.job_queue import JobKind
from careveil_edge.records.store_changes import withdraw
from careveil_edge.schema import care_teams, emergencies, genomes, patients, policy, records, stored_rows, table_rows
from careveil_edge.service import Edge
from careveil_edge.studies.policy import change_policy

UNNAMED = "row-"
"""How the pseudonym of a table's row begins if it came with no id."""
_UNASKED = patients.c.consent_version == ""
_LAPSED = select(patients.c.patient, patients.c.consent_version).where(patients.c.consent_lapses <= bindparam("now"))
# Every round asks, and building the statement takes longer than running it.
_WITHDRAWN = select(patients.c.patient).where(
    (patients.c.withdrawn_at >= bindparam("since")) | (patients.c.consent_lapses <= bindparam("now"))
)


def may_train(connection: Connection) -> ColumnElement[bool]:
    """Of a row of `patients`, at this moment, whether or not `carry_out_lapses` has run."""
    now, begins, lapses = time.time(), patients.c.consent_begins, patients.c.consent_lapses
    allowed = and_(patients.c.training, or_(begins.is_(None), begins <= now), or_(lapses.is_(None), lapses > now))
    is_opt_in = json.loads(connection.scalar(select(policy.c.content)) or "{}").get("consent") == "opt-in"
    return and_(allowed, ~_UNASKED) if is_opt_in else allowed


def require_opt_in(edge: Edge, user: str) -> None:
    """From now on only those who have given permission are trained on, also in runs and stores that exist."""
    change_policy(edge, user, consent="opt-in")
    with edge.database.write() as connection:
        _withdraw_unasked(connection)


def _withdraw_unasked(connection: Connection) -> None:
    """Take those who have given no permission out of the runs that are under way, and out of the encrypted stores."""
    connection.execute(update(patients).where(_UNASKED).values(withdrawn_at=time.time()))
    stored = select(patients.c.patient).where(_UNASKED, patients.c.patient.in_(select(stored_rows.c.patient)))
    # A padded store does not list its patients, and goes with any withdrawal.
    for patient in connection.scalars(stored).all() or [""]:
        withdraw(connection, patient)


def survivors(connection: Connection, pseudonyms: Collection[str]) -> dict[str, str]:
    """For each of these pseudonyms, the one that stands for that person now."""
    found = {pseudonym: pseudonym for pseudonym in pseudonyms}
    merged = select(patients.c.patient, patients.c.merged_into).where(patients.c.merged_into.is_not(None))
    for chunk in in_chunks(found):
        found.update(connection.execute(merged.where(patients.c.patient.in_(chunk))).all())
    return found


def survivor(connection: Connection, pseudonym: str) -> str:
    return survivors(connection, [pseudonym])[pseudonym]


def find(connection: Connection, pseudonym: str) -> str:
    """The pseudonym under which the site holds this person's data."""
    patient = survivor(connection, pseudonym)
    if not connection.scalar(select(patients.c.present).where(patients.c.patient == patient)):
        raise NotFoundError("the site holds no data about this patient")
    return patient


def pseudonyms_of(connection: Connection, patient: str) -> list[str]:
    """The patient's own, and those that were merged into it."""
    return [patient, *connection.scalars(select(patients.c.patient).where(patients.c.merged_into == patient))]


def is_unnamed(pseudonym: str) -> bool:
    return pseudonym.startswith(UNNAMED)


def patients_held(connection: Connection, among: Collection[str] | None = None) -> dict[str, list[str]]:
    """Everyone with facts, table rows or a genome, or those of `among`, with the pseudonyms merged into each."""
    places = [select(patients.c.patient).where(patients.c.present)]
    places += [select(table.c.patient).distinct() for table in (table_rows, genomes)]
    if among is not None:
        wanted = {name for it in survivors(connection, among).values() for name in pseudonyms_of(connection, it)}
        places = [it.where(it.selected_columns.patient.in_(chunk)) for it in places for chunk in in_chunks(wanted)]
    named = {name for place in places for name in connection.scalars(place) if not is_unnamed(name)}
    found: dict[str, list[str]] = {name: [] for name in survivors(connection, named).values()}
    merged = select(patients.c.patient, patients.c.merged_into)
    for chunk in in_chunks(found):
        for retired, surviving in connection.execute(merged.where(patients.c.merged_into.in_(chunk))):
            found[surviving].append(retired)
    return found


def mark_changed(connection: Connection, pseudonyms: Collection[str]) -> None:
    """Record that these patients' data has changed, which makes their stored predictions out of date."""
    if pseudonyms:
        statement = upsert(connection, patients).on_conflict_do_update(
            index_elements=patients.primary_key, set_={"revision": patients.c.revision + 1, "present": True}
        )
        connection.execute(statement, [{"patient": patient, "present": True} for patient in sorted(pseudonyms)])
        job_queue.request(connection, JobKind.RESCORE, pseudonyms)


def mark_withdrawn(connection: Connection, patient: str) -> None:
    """Record that nothing is held under this pseudonym any more."""
    gone = {"present": False, "revision": patients.c.revision + 1, "withdrawn_at": time.time()}
    connection.execute(update(patients).where(patients.c.patient == patient).values(gone))
    withdraw(connection, patient)


def merge(connection: Connection, change: Merge) -> bool:
    """Make two pseudonyms one patient and add their privacy costs. False if they were one already, either way round."""
    now = survivors(connection, [change.retired, change.surviving])
    retired, surviving = now[change.retired], now[change.surviving]
    if retired == surviving:
        return False
    enlist(connection, [retired, surviving])
    old = connection.execute(select(patients).where(patients.c.patient == retired)).one()
    renamed = or_(patients.c.patient == retired, patients.c.merged_into == retired)
    connection.execute(update(patients).where(renamed).values(merged_into=surviving))
    for table in (records, table_rows, care_teams, emergencies):
        connection.execute(update(table).where(table.c.patient == retired).values(patient=surviving))
    if not old.training:
        # An objection under either pseudonym stands until the patient is asked again.
        kept = patients.c.patient == surviving
        latest = connection.scalars(select(patients.c.consent_version).where(kept)).one()
        set_consent(connection, Consent(surviving, False, max(latest, old.consent_version)))
    elif old.consent_version or old.consent_begins or old.consent_lapses:
        own = connection.execute(select(patients).where(patients.c.patient == surviving)).one()
        begins = max(filter(None, (old.consent_begins, own.consent_begins)), default=None)
        lapses = min(filter(None, (old.consent_lapses, own.consent_lapses)), default=None)
        version = own.consent_version or old.consent_version
        _write_consent(connection, Consent(surviving, own.training, version, begins, lapses))
    ledger.merge(connection, retired, surviving)
    mark_withdrawn(connection, retired)
    if old.present:
        mark_changed(connection, [surviving])
        job_queue.request(connection, JobKind.RESCORE, [retired])
    return True


def set_consent(connection: Connection, consent: Consent) -> bool:
    """The later version wins, and between equal ones the objection. True if anything changed."""
    patient = survivor(connection, consent.patient)
    enlist(connection, [patient])
    this = patients.c.patient == patient
    held = connection.execute(select(patients.c.consent_version, patients.c.training).where(this)).one()
    version = consent.version or held.consent_version
    if (version, not consent.training) <= (held.consent_version, not held.training):
        return False
    _write_consent(connection, Consent(patient, consent.training, version, consent.begins, consent.lapses))
    return True


def carry_out_lapses(database: Database) -> None:
    """Turn each permission that has lapsed into an objection, which takes the patient out of the encrypted stores."""
    now = {"now": time.time()}
    with database.read() as connection:
        if connection.execute(_LAPSED, now).first() is None:
            return
    with database.write() as connection:
        for patient, version in connection.execute(_LAPSED.with_for_update(), now).all():
            _write_consent(connection, Consent(patient, False, version))


def _write_consent(connection: Connection, consent: Consent) -> None:
    now = time.time()
    training = consent.training and (consent.lapses is None or consent.lapses > now)
    begins, lapses = (consent.begins, consent.lapses) if training else (None, None)
    changed = update(patients).where(patients.c.patient == consent.patient)
    changed = changed.values(
        training=training, consent_version=consent.version, consent_begins=begins, consent_lapses=lapses
    )
    if training and (begins is None or begins <= now):
        connection.execute(changed)
    else:
        connection.execute(changed.values(withdrawn_at=now))
        withdraw(connection, consent.patient)


def enlist(connection: Connection, pseudonyms: Iterable[str]) -> None:
    """Make sure that each pseudonym has its row, without saying that there is data about it."""
    if rows := [{"patient": pseudonym} for pseudonym in pseudonyms]:
        connection.execute(upsert(connection, patients).on_conflict_do_nothing(), rows)


# A withdrawal is stamped before it is committed, so a frame that was read a little later may not have seen it.
_LONGEST_TRANSACTION_SECONDS = 600


def withdrawn(connection: Connection, since: datetime) -> set[str]:
    """Who must leave a frame that was read at `since`: those who opted out, or were erased or merged, after it."""
    times = {"since": since.timestamp() - _LONGEST_TRANSACTION_SECONDS, "now": time.time()}
    return set(connection.scalars(_WITHDRAWN, times))


class Withdrawals:
    """Made before patients' data is read, it tells who has opted out, or been erased or merged, since."""

    def __init__(self, connection: Connection) -> None:
        recent = patients.c.withdrawn_at >= time.time() - _LONGEST_TRANSACTION_SECONDS
        self._query = select(patients.c.patient, patients.c.withdrawn_at).where(recent)
        self._seen = set(connection.execute(self._query))

    def later(self, connection: Connection) -> set[str]:
        lapsed = connection.scalars(select(patients.c.patient).where(_has_lapsed())).all()
        return {patient for patient, _ in set(connection.execute(self._query)) - self._seen}.union(lapsed)


def _has_lapsed() -> ColumnElement[bool]:
    """Until the worker carries a lapse out, it has no stamp."""
    return patients.c.consent_lapses <= time.time()
