"""The answer to a message, in HL7's original mode."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from careveil.errors import InputError
from careveil_gateway.hl7v2.messages import header_of
from careveil_gateway.intake.items import Reject

_MAX_ERRORS = 100
_UNREAD = header_of("MSH|^~\\&|")


def acknowledgement(
    first_line: str, code: Literal["AA", "AE", "AR"], rejects: Sequence[Reject], warnings: Sequence[Reject] = ()
) -> bytes:
    """Of the message, it repeats only the header fields that a sender needs to recognise its answer."""
    try:
        header = header_of(first_line)
    except InputError:
        header = _UNREAD
    marks, field = header.delimiters, header.raw
    without_marks = str.maketrans(dict.fromkeys(marks, " "))
    reasons, notes = (
        [f"{it.position}: {it.reason}".translate(without_marks) for it in listed[:_MAX_ERRORS]]
        for listed in (rejects, warnings)
    )
    route = [field(5) or "Careveil", field(6), field(3), field(4)]
    kind = marks.component.join(["ACK", header.text(9, 2).translate(without_marks), "ACK"])
    about = [f"{datetime.now(UTC):%Y%m%d%H%M%S}+0000", "", kind, secrets.token_hex(10), field(11) or "P"]
    application_error = marks.component.join(["207", "Application error", "HL70357"])
    accepted = marks.component.join(["0", "Message accepted", "HL70357"])
    segments = [
        ["MSH", field(2), *route, *about, field(12) or "2.5", *[""] * 5, field(18)],
        ["MSA", code, field(10), *(reason[:80] for reason in reasons[:1])],
        *(["ERR", "", "", application_error, "E", "", "", "", reason] for reason in reasons),
        *(["ERR", "", "", accepted, "W", "", "", "", note] for note in notes),
    ]
    text = "".join(marks.field.join(fields).rstrip(marks.field) + "\r" for fields in segments)
    # A start byte among the repeated fields would make the sender drop the answer's beginning.
    return text.replace("\x0b", " ").encode("latin-1", "replace")
