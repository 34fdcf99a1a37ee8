"""What results, diagnoses and procedures say: the segments OBX, DG1 and PR1."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from careveil.concepts import Code
from careveil.errors import InputError
from careveil.facts import Comparator
from careveil_gateway.hl7v2 import timestamps
from careveil_gateway.hl7v2.messages import Field, Segment
from careveil_gateway.intake.items import Entry, Skip, Statement, Subject
from careveil_gateway.intake.sources import Source

# Table 0085. Of two issues with the same time, the one of higher rank stands.
_RANKS = dict.fromkeys("PRS", "0") | dict.fromkeys("FUV", "1") | dict.fromkeys("CAB", "2") | dict.fromkeys("DWXN", "2")
_RETRACTING = {"D", "W", "X", "N"}
_PENDING = {"I", "O"}
_CODED = {"CE", "CWE", "CNE", "CF"}
_WRITTEN = {"NM", "ST", "TX", "FT", "IS", "ID", ""}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)

Value = float | str | tuple[Code, ...] | None


@dataclass
class Chart:
    """Reads the segments that follow one PID."""

    header: Segment
    subject: Subject
    born: str | None
    source: Source
    order: Segment | None = None
    """The OBR that the next results belong to."""
    admitted: str = ""
    seen: Counter[str] = field(default_factory=Counter)

    def result(self, obx: Segment, position: str) -> Entry | Skip:
        status, what = obx.text(11).upper(), codes(obx.first(3))
        if not what or obx.text(2).upper() not in {*_CODED, *_WRITTEN, "SN"}:
            return Skip(position, "OBX with no code, number or category")
        order = self.order
        collected, reported = (order.text(7), order.text(22)) if order else ("", "")
        when, when_field = (obx.text(14), "OBX-14") if obx.text(14) else (collected, "OBR-7")
        # Made before anything can fail, so that a result's place among its namesakes never depends on their fate.
        key = self._key("OBX", *self._order_name(when), str(what[0]), obx.text(4))
        if status in _PENDING or (status == "U" and not obx.raw(5)):
            return Skip(position, "OBX that is pending or unchanged")
        if status not in _RANKS:
            problem = "is not known" if status else "is missing"
            raise InputError(f"OBX-11 {problem}; it must be one of {', '.join(sorted({*_RANKS, *_PENDING}))}")
        sent = self._sent
        version = (timestamps.version(reported, "OBR-22", self.source, self.born) or sent) + _RANKS[status] + sent
        if status in _RETRACTING or (order and order.text(25).upper() == "X"):
            return Entry(position, key, self.subject, [], version, counts=False, key_is_patients=True)
        value, comparator = _value(obx)
        date = self._day(when, when_field)
        recorded = self._day(reported, "OBR-22") or self._day(obx.text(19), "OBX-19")
        recorded = recorded or (None if date else self._day(self.header.text(7), "MSH-7"))
        unit = obx.text(6) or obx.text(6, 2) or None
        said = Statement(what, date, value, unit, comparator, recorded=recorded, is_blank=value is None)
        return Entry(position, key, self.subject, [said], version, key_is_patients=True)

    def diagnosis(self, dg1: Segment, position: str) -> Entry | Skip:
        if dg1.text(6).upper() == "W":
            return Skip(position, "DG1 that is a working diagnosis")
        return self._event(dg1, position, self._day(dg1.text(19), "DG1-19"), id_field=20)

    def procedure(self, pr1: Segment, position: str) -> Entry | Skip:
        return self._event(pr1, position, None, id_field=19)

    def _event(self, segment: Segment, position: str, recorded: str | None, id_field: int) -> Entry | Skip:
        """DG1 and PR1 are laid out alike, and in both the action code follows the identifier."""
        if not (what := codes(segment.first(3), segment.text(2))):
            return Skip(position, f"{segment.name} with no code")
        date = self._day(segment.text(5), f"{segment.name}-5") or self._day(self.admitted, "PV1-44")
        recorded = recorded or (None if date else self._day(self.header.text(7), "MSH-7"))
        named = [self._sender, segment.text(id_field)] if segment.text(id_field) else [what[0], date or recorded]
        key, counts = repr([segment.name, *map(str, named)]), segment.text(id_field + 1).upper() != "D"
        said = Statement(what, date, recorded=recorded)
        return Entry(position, key, self.subject, [said], self._sent, counts, key_is_patients=True)

    def _order_name(self, when: str) -> list[str]:
        """A filler's number stands for one specimen. A standing order keeps its placer's number for many."""
        order = self.order
        if order and order.text(3):
            return [order.text(3, 2) or order.text(3, 3) or self._sender, order.text(3)]
        return [self._sender, order.text(2) if order else "", (order and order.text(7)) or when or self._sent]

    def _key(self, *parts: str) -> str:
        self.seen[name := repr(parts)] += 1
        return f"{name}{self.seen[name]}"

    @cached_property
    def _sender(self) -> str:
        return f"{self.header.text(3)}^{self.header.text(4)}"

    @cached_property
    def _sent(self) -> str:
        return timestamps.version(self.header.text(7), "MSH-7", self.source, self.born)

    def _day(self, text: str, name: str) -> str | None:
        return timestamps.day(text, name, self.source)


def codes(coded: Field, system: str = "") -> tuple[Code, ...]:
    """The code and its alternates. `system` is that of a code that names none."""
    return tuple(Code(coded.text(at + 2) or system, code) for at in (1, 4, 10) if (code := coded.text(at)))


def _value(obx: Segment) -> tuple[Value, Comparator | None]:
    """No codes at all stand for a value that cannot be kept, such as a range, a ratio or a report's prose."""
    kind, first = obx.text(2).upper(), obx.first(5)
    if first.raw != obx.raw(5).rstrip(obx.delimiters.repeat):
        if kind in ("NM", "SN"):
            raise InputError("OBX-5 holds several numbers; send each in an OBX of its own")
        return (), None
    if kind in _CODED:
        return codes(first) or first.text(2) or None, None
    if kind != "SN":
        return _number(first.text()), None
    comparator = first.text(1)
    if first.text(3) or first.text(4) or comparator == "<>":
        return (), None
    if comparator not in ("", "=", "<", "<=", ">", ">="):
        raise InputError("OBX-5 is of type SN, so it must be written comparator^number, such as <^0.1 or ^5")
    return _number(first.text(2)), None if comparator in ("", "=") else cast(Comparator, comparator)


def _number(text: str) -> float | str | None:
    return float(text) if _NUMBER.fullmatch(text) else text or None
