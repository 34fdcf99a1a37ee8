"""The ways in which one resource names another."""

import re
from functools import lru_cache
from urllib.parse import parse_qsl

from careveil.concepts import Code
from careveil.errors import InputError
from careveil_gateway.fhir import resources as r4
from careveil_gateway.intake.items import Identifier, Subject

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def plain(reference: str) -> str:
    """`Type/id` of a relative, absolute or versioned reference. A URN stays as it is."""
    if reference.startswith("urn:"):
        return reference.lower()
    return "/".join(reference.partition("/_history")[0].split("/")[-2:])


@lru_cache(maxsize=4096)
def codes(coded: r4.Coded) -> tuple[Code, ...]:
    return tuple(Code(coding.system, coding.code) for coding in coded.coding if coding.code)


def identifier(given: r4.Identifier) -> Identifier:
    return Identifier(given.system, given.value, any(coding.code == "MR" for coding in given.type.coding))


def patient_named_by(given: r4.Reference) -> Subject | None:
    """None if the reference is to something other than a patient."""
    identifiers = [identifier(given.identifier)] if given.identifier else []
    target, conditional, query = given.reference.partition("?")
    if conditional:
        kind, references = target.rpartition("/")[2], []
        for name, value in parse_qsl(query.replace("+", "%2B")):
            system, bar, number = value.partition("|")
            if name == "_id":
                references.append(f"{kind}/{value}")
            elif name == "identifier" and bar and "," not in number:
                identifiers.append(Identifier(system, number))
            else:
                raise InputError("a conditional reference to a patient must be Patient?identifier=system|value")
    else:
        references = [plain(target)] if target else []
        kind = references[0].rpartition("/")[0] if references else ""
    if (kind or given.type.rpartition("/")[2] or "Patient") != "Patient":
        return None
    return Subject(tuple(identifiers), tuple(references))


def names_of(patient: r4.Patient, full_url: str) -> Subject:
    current_first = sorted(patient.identifier, key=lambda given: given.use == "old")
    # Resources taken out of a bundle lose their fullUrl, and still refer to the patient by it.
    urn = f"urn:uuid:{patient.id.lower()}" if _UUID.fullmatch(patient.id) else ""
    references = dict.fromkeys(filter(None, [patient.id and f"Patient/{patient.id}", plain(full_url), urn]))
    return Subject(tuple(map(identifier, current_first)), tuple(references))
