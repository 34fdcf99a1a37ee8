"""A C-CDA document: its patient, and the coded entries of its sections. Narrative is never read."""

import re
from collections.abc import Iterator
from typing import IO

from lxml.etree import _Element as Element

from careveil.errors import InputError, TooLargeError
from careveil_gateway.ccda.entries import MAX_MEMBERS, NAMESPACES, Said, acts, attribute, read_act
from careveil_gateway.hl7v2 import timestamps
from careveil_gateway.intake.formats import Format, read_whole
from careveil_gateway.intake.items import Entry, Identifier, Item, Person, Reject, Skip, Statement, Subject
from careveil_gateway.intake.sources import Source
from careveil_gateway.intake.xml import MAX_XML_BYTES, parse_xml

_REPEAT = "entry that repeats another"
_SEXES = {"F": "female", "M": "male", "UN": "other", None: None}
_NATIONAL = {"2.16.840.1.113883.4.1": "http://hl7.org/fhir/sid/us-ssn"}
"""Systems that FHIR names by an address."""


def recognises(head: bytes) -> bool:
    return head.startswith(b"<") and re.search(rb"<(\w+:)?ClinicalDocument\s", head) is not None


def read(stream: IO[bytes], source: Source) -> Iterator[Item]:
    root = parse_xml(read_whole(stream, MAX_XML_BYTES))
    roles = root.findall("v3:recordTarget/v3:patientRole", NAMESPACES)
    if len(roles) != 1:
        raise InputError(f"a clinical document must have one recordTarget/patientRole, found {len(roles)}")
    person = _person(roles[0], attribute(root, "v3:effectiveTime"), source)
    findings = list(_findings(root, source))
    yield person
    if root.find("v3:component/v3:nonXMLBody", NAMESPACES) is not None:
        yield Skip("the body", "document with no structured body")
    by_name: dict[str, dict[Statement, tuple[str, bool]]] = {}
    for position, found in findings:
        if isinstance(found, Said):
            told = by_name.setdefault(found.name, {})
            if found.statement in told and (told[found.statement][1] or not found.counts):
                yield Skip(position, _REPEAT)
            else:
                told[found.statement] = position, found.counts
        else:
            yield found
    for name, told in by_name.items():
        yield from _entries(name, told, person)


def _findings(root: Element, source: Source) -> Iterator[tuple[str, Said | Skip | Reject]]:
    if len(sections := root.findall("v3:component/v3:structuredBody//v3:section", NAMESPACES)) > MAX_MEMBERS:
        raise TooLargeError(f"a document may have at most {MAX_MEMBERS:,} sections")
    for number, section in enumerate(sections, 1):
        holders = [section, *section.iterancestors("{*}section")]
        position, entries = f"section {number}", section.findall("v3:entry", NAMESPACES)
        if any(it.find("v3:subject", NAMESPACES) is not None for it in holders):
            yield position, Skip(position, "section about someone else")
            continue
        if not entries:
            yield position, Skip(position, "section with only narrative")
        for count, act in enumerate((act for entry in entries for act in acts(entry)), 1):
            position = f"section {number}, entry {count} (line {act.sourceline})"
            try:
                found = read_act(act, source)
            except InputError as error:
                yield position, Reject(position, str(error))
            else:
                yield position, Skip(position, found) if isinstance(found, str) else found


def _entries(name: str, told: dict[Statement, tuple[str, bool]], person: Person) -> Iterator[Entry | Skip]:
    """Two values at one time are two facts. A diagnosis that stands in several sections is one."""
    fullest_first = sorted(told.items(), key=lambda it: (not it[1][1], it[0].end is None, it[0].is_blank))
    for place, (statement, (position, counts)) in enumerate(fullest_first):
        if place and statement.value is None:
            yield Skip(position, _REPEAT)
        else:
            key = f"C-CDA|{name}|{place}"
            yield Entry(position, key, person.subject, [statement], person.version, counts, key_is_patients=True)


def _person(role: Element, written: str | None, source: Source) -> Person:
    identifiers = tuple(it for id in role.findall("v3:id", NAMESPACES) for it in _identifiers(id))
    if not identifiers:
        raise InputError("recordTarget/patientRole has no id")
    if (sex := attribute(role, "v3:patient/v3:administrativeGenderCode", "code")) not in _SEXES:
        raise InputError("the patient's administrativeGenderCode must be F, M or UN")
    born = timestamps.birth_date(attribute(role, "v3:patient/v3:birthTime"), "the patient's birthTime")
    died = timestamps.day(attribute(role, "v3:patient/sdtc:deceasedTime"), "the patient's deceasedTime", source)
    names = sorted(role.findall("v3:patient/v3:name", NAMESPACES), key=lambda it: it.get("use") != "L")
    words = (it.text or "" for name in names[:1] for it in name.iterchildren("{*}given", "{*}family"))
    homes = [it for it in role.findall("v3:addr", NAMESPACES) if _is_home(it)]
    return Person(
        "the patient",
        Subject(identifiers),
        timestamps.version(written, "the document's effectiveTime", source, born),
        name=" ".join(" ".join(words).split()) or None,
        born=born,
        sex=_SEXES[sex],
        died=died or attribute(role, "v3:patient/sdtc:deceasedInd") == "true" or None,
        postcode=homes[0].findtext("v3:postalCode", None, NAMESPACES) or None if homes else None,
        country=homes[0].findtext("v3:country", None, NAMESPACES) or None if homes else None,
    )


def _identifiers(id: Element) -> Iterator[Identifier]:
    """A root alone names a patient only if it is a UUID: an OID alone is a system whose number was left out."""
    root, extension = attribute(id, ".", "root"), attribute(id, ".", "extension")
    if not root or id.get("nullFlavor"):
        return
    uri = f"urn:uuid:{root.lower()}" if "-" in root else f"urn:oid:{root}"
    if extension:
        yield Identifier(uri, extension)
        if root in _NATIONAL:
            yield Identifier(_NATIONAL[root], extension)
    elif "-" in root:
        yield Identifier("urn:ietf:rfc:3986", uri)


def _is_home(address: Element) -> bool:
    has_ended = attribute(address, "v3:useablePeriod/v3:high") is not None
    return not has_ended and not {"WP", "BAD", "OLD", "TMP", "HV"} & set(address.get("use", "").split())


FORMAT = Format("C-CDA", recognises, read)
