"""Making again the erasures and opt-outs that a restore has undone, from a copy of the lost audit entries."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from careveil.errors import InputError
from careveil.facts import Batch, Consent
from careveil_gateway.identity.register import take_turn
from careveil_gateway.intake.sources import now
from careveil_gateway.patients.rights import forget
from careveil_gateway.patients.wishes import weigh
from careveil_gateway.service import Gateway

_ERASE, _OPT_OUT, _OPT_IN = "patient.erase", "patient.opt-out", "patient.opt-in"
_Pseudonyms = list[Annotated[str, msgspec.Meta(max_length=32)]]


class _Entry(msgspec.Struct):
    """As `site audit --show` prints it, or as an event, which counts its `patients` and may list `pseudonyms`."""

    action: str
    time: Annotated[datetime, msgspec.Meta(tz=True)] = datetime.min.replace(tzinfo=UTC)
    patients: _Pseudonyms | int = 0
    pseudonyms: _Pseudonyms = []


@dataclass(frozen=True)
class Wishes:
    erased: list[str]
    opted_out: list[str]
    """Those who did not opt in again afterwards. An opt-in is never replayed, since the file is not verified."""


def read_wishes(path: Path, since: datetime) -> Wishes:
    found, decoder = [], msgspec.json.Decoder(_Entry)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in ((number, line) for number, line in enumerate(file, 1) if line.strip()):
            try:
                entry = decoder.decode(line)
            except (msgspec.DecodeError, RecursionError):
                raise InputError(f"{path}, line {number}: not an audit entry as `site audit --show` prints") from None
            if entry.action in (_ERASE, _OPT_OUT, _OPT_IN) and entry.time >= since:
                patients = entry.patients if isinstance(entry.patients, list) else entry.pseudonyms
                if entry.patients and not patients:
                    raise InputError(f"{path}, line {number}: the event was published without its pseudonyms")
                found += [(entry.time, entry.action, patient) for patient in patients]
    latest = {patient: action for _, action, patient in sorted(found) if action != _ERASE}
    return Wishes(
        sorted({patient for _, action, patient in found if action == _ERASE}),
        sorted(patient for patient, action in latest.items() if action == _OPT_OUT),
    )


def replay(gateway: Gateway, user: str, wishes: Wishes) -> None:
    """It may be run again, as it should be once the record systems have sent their data again."""
    for patient in wishes.erased:
        with gateway.database.write() as connection:
            take_turn(connection)
            gateway.audit.record(connection, user, _ERASE, [patient])
            forget(gateway, connection, user, patient)
    if wishes.opted_out:
        with gateway.database.write() as connection:
            gateway.audit.record(connection, user, _OPT_OUT, wishes.opted_out)
            objections = [Consent(patient, False, now()) for patient in wishes.opted_out]
            gateway.edge.store(user, Batch(consents=weigh(connection, gateway.keys, objections)))
    gateway.database.scrub()
