"""From one message to items."""

from collections.abc import Iterator
from contextlib import suppress

from careveil.errors import InputError
from careveil_gateway.hl7v2 import patients, timestamps
from careveil_gateway.hl7v2.clinical import Chart
from careveil_gateway.hl7v2.messages import Segment, segments_of
from careveil_gateway.intake.items import Item, Link, Reject, Skip
from careveil_gateway.intake.sources import Source

_READ = {"ADT", "ORU", "OUL"}
_MERGES = {"A18", "A30", "A34", "A36", "A39", "A40"}
"""Of patients. Other events have an MRG too, but move accounts and visits between people who stay apart."""
_RENAMES = {"A46", "A47"}
_LINK, _UNLINK = "A24", "A37"
_CANCELLING = {"A11", "A14", "A05", "A23", "A27", "A29", "A38"}
"""Visits that are only planned, or are taken back: what they list has not happened."""
_CLINICAL = {"OBX": Chart.result, "DG1": Chart.diagnosis, "PR1": Chart.procedure}


def translate(lines: list[str], source: Source, position: str = "") -> list[Item]:
    """A bad segment becomes a `Reject`. Raises `InputError` if the message as a whole cannot be used."""
    header, *segments = segments_of(lines, source.character_set)
    kind = header.text(9).upper()
    if not kind:
        raise InputError("MSH-9, the message type, is missing")
    if kind not in _READ:
        return [Skip(position or "the message", "message that is not ADT, ORU or OUL")]
    event = (header.text(9, 2) or next((it.text(1) for it in segments if it.name == "EVN"), "")).upper()
    names = [segment.name for segment in segments]
    if "PID" not in names:
        lost = "; its line ends may have been lost, as with curl -d in place of --data-binary" * (len(names) < 2)
        raise InputError(f"it has no PID segment{lost}")
    if event == _UNLINK:
        raise InputError("a merge cannot be undone; erase the patient, and send both again under new record numbers")
    if event in _MERGES | _RENAMES and "MRG" not in names:
        raise InputError(f"an {event} needs an MRG segment")
    timestamps.version(header.text(7), "MSH-7", source, None)
    return list(_Message(header, kind, event, source).items(segments, f"{position}, " if position else ""))


class _Message:
    def __init__(self, header: Segment, kind: str, event: str, source: Source) -> None:
        self._header = header
        self._kind = kind
        self._event = event
        self._source = source
        self._chart: Chart | None = None
        self._is_of_specimen = False

    def items(self, segments: list[Segment], prefix: str) -> Iterator[Item]:
        for number, segment in enumerate(segments, 2):
            position = f"{prefix}segment {number}"
            try:
                yield from self._read(segment, position)
            except InputError as error:
                yield Reject(position, str(error))

    def _read(self, segment: Segment, position: str) -> Iterator[Item]:
        chart, name = self._chart, segment.name
        if name == "PID":
            yield from self._patient(segment, position)
        elif chart is None:
            if name in ("MRG", *_CLINICAL):
                raise InputError(f"{name} follows no PID that names a patient")
        elif name == "MRG" and self._event in _MERGES | _RENAMES:
            retired = patients.subject_of(segment, (1, 4), self._source)
            yield Link(position, retired, chart.subject, renames=self._event in _RENAMES)
        elif name == "PV1":
            chart.admitted = segment.text(44)
        elif name == "OBR":
            chart.order, self._is_of_specimen = segment, False
        elif name == "SPM":
            self._is_of_specimen = True
        elif name == "OBX" and self._is_of_specimen:
            yield Skip(position, "OBX about a specimen")
        elif name in _CLINICAL and self._event in _CANCELLING:
            yield Skip(position, f"{name} of a visit that is planned or cancelled")
        elif name in _CLINICAL:
            yield _CLINICAL[name](chart, segment, position)

    def _patient(self, pid: Segment, position: str) -> Iterator[Item]:
        # Forgotten first: if this PID names nobody, what follows must not go to the patient before it.
        before, self._chart, self._is_of_specimen = self._chart, None, False
        subject, born = patients.subject_of(pid, (3, 2), self._source), None
        with suppress(InputError):  # It is reported below, and the patient's results do not depend on it.
            born = timestamps.birth_date(pid.text(7), "PID-7")
        self._chart = Chart(self._header, subject, born, self._source)
        version = timestamps.version(self._header.text(7), "MSH-7", self._source, born)
        yield patients.person(pid, position, subject, version, self._source, is_register=self._kind == "ADT")
        if before and self._event == _LINK:
            yield Link(position, subject, before.subject)
