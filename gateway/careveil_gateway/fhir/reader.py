"""FHIR R4 as JSON, XML or the NDJSON of a bulk export, which is read a line at a time."""

import re
from collections.abc import Iterator
from itertools import chain, count
from typing import IO

import msgspec

from careveil.errors import InputError
from careveil_gateway.fhir.documents import Document, read_document
from careveil_gateway.fhir.resources import Element
from careveil_gateway.fhir.versions import EarlierVersionError
from careveil_gateway.fhir.xml import NAMESPACE, xml_to_json
from careveil_gateway.intake.formats import MAX_DOCUMENT_BYTES, Format, read_whole, too_large
from careveil_gateway.intake.items import Item, Reject
from careveil_gateway.intake.sources import Source

_XML_ROOT = re.compile(rb"""xmlns(:\w+)?\s*=\s*["']%b["']""" % re.escape(NAMESPACE).encode())


def recognises(head: bytes) -> bool:
    if head.startswith(b"<"):
        return _XML_ROOT.search(head) is not None
    # Where keys are sorted, a bundle's resourceType comes after its entries, and that of its first entry may too.
    return head.startswith((b"{", b"[")) and (b'"resourceType"' in head or b'"resource"' in head)


def read(stream: IO[bytes], source: Source) -> Iterator[Item]:
    lines = _lines(stream)
    number, first = next(lines, (1, b""))
    second = next(lines, None)
    if second is None or not _is_ndjson(first, second[1]):
        start = b"\n" * (number - 1) + first + (b"\n" * (second[0] - number - 1) + second[1] if second else b"")
        yield from read_one(read_whole(stream, start=start), source).items
        return
    for at, line in chain([(number, first), second], lines):
        try:
            yield from read_document(line, source, f"line {at}").items
        except InputError as error:
            if at == number and isinstance(error, EarlierVersionError):
                raise
            yield Reject(f"line {at}", str(error).replace("at line 1, ", "at "))


def is_xml(content: bytes) -> bool:
    return re.match(rb"\s*<", content) is not None


def read_one(content: bytes, source: Source, known_as: str = "") -> Document:
    """One JSON or XML document."""
    return read_document(xml_to_json(content) if is_xml(content) else content, source, known_as=known_as)


def _lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    for number in count(1):
        if not (line := stream.readline(MAX_DOCUMENT_BYTES + 1)):
            return
        if len(line) > MAX_DOCUMENT_BYTES:
            raise too_large()
        if not line.isspace():
            yield number, line


def _is_ndjson(first: bytes, second: bytes) -> bool:
    """One of the two lines may be damaged. In a document laid out over lines, a whole object follows only `[`."""
    return first.lstrip().startswith(b"{") and (_is_whole(first) or (_is_whole(second) and b'"entry"' not in first))


def _is_whole(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=Element)
    except (ValueError, RecursionError):
        return False
    return True


FORMAT = Format("FHIR R4", recognises, read)
