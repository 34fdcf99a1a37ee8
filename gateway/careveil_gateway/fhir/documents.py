"""From a FHIR document in JSON to items: a bundle, one resource, or an array of resources."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from careveil.concepts import Code
from careveil.errors import InputError, TooLargeError
from careveil_gateway.fhir import clinical, consent, references
from careveil_gateway.fhir import resources as r4
from careveil_gateway.fhir.statuses import counts, quoted, refuse_modifiers
from careveil_gateway.fhir.versions import EarlierVersionError, refuse_earlier_version
from careveil_gateway.intake.formats import MAX_RECORDS, UnknownFormatError, too_many
from careveil_gateway.intake.items import Deletion, Drug, Entry, Item, Link, Permission, Person, Reject, Skip, Subject
from careveil_gateway.intake.sources import Source

T = TypeVar("T")

_HEAD = msgspec.json.Decoder(r4.Head)
_BUNDLE = msgspec.json.Decoder(r4.Bundle)
_ARRAY = msgspec.json.Decoder(list[Raw])
_DECODERS = {kind: msgspec.json.Decoder(shape) for kind, shape in r4.TYPES.items()}
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{2,40}")
_ARRAY_START = re.compile(rb"\s*\[")
_SEXES = {"female": "female", "male": "male", "other": "other", "unknown": None, None: None}


class Slot(NamedTuple):
    """An entry of the outermost bundle, as a response needs it."""

    position: str
    kind: str
    request: r4.Request | None


@dataclass
class Document:
    items: list[Item]
    bundle_type: str | None = None
    slots: list[Slot] = field(default_factory=list)


class _Read(NamedTuple):
    position: str
    kind: str
    resource: r4.Resource
    full_url: str


def read_document(content: bytes, source: Source, position: str = "") -> Document:
    """Raises `InputError` if this is not FHIR R4. A bad resource among others becomes a `Reject`."""
    return _Reading(source).read(content, position)


def decode(decoder: msgspec.json.Decoder[T], content: bytes | Raw) -> T:
    try:
        return decoder.decode(content)
    except msgspec.ValidationError as error:
        # The library's text can quote a value, so only the path is passed on. It is made of our own field names.
        path = str(error).rpartition(" - at `$")[2][:-1].lstrip(".") if " - at `$" in str(error) else ""
        raise InputError(f"{path or 'the resource'} does not have the type that FHIR R4 gives it") from None
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)$", str(error))
        where = f"at line {bytes(content)[: int(byte[1])].count(10) + 1}, byte {byte[1]}" if byte else "and cut short"
        raise InputError(f"the JSON is malformed {where}") from None
    except UnicodeDecodeError:
        raise InputError("the text is not UTF-8, as FHIR requires") from None
    except RecursionError:
        raise TooLargeError("the JSON is nested too deeply; 500 levels are always read") from None


class _Reading:
    """Reads every resource first, so that references within the document resolve in any order."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._items: list[Item] = []
        self._pending: list[_Read | Deletion] = []
        self._subjects: dict[str, Subject | None] = {}
        self._drugs: dict[str, r4.Medication] = {}
        self._earlier: list[EarlierVersionError] = []
        self._read = 0

    def read(self, content: bytes, position: str) -> Document:
        document = Document(self._items)
        prefix = f"{position}, " if position else ""
        if _ARRAY_START.match(content):
            if len(resources := decode(_ARRAY, content)) > MAX_RECORDS:
                raise too_many()
            kinds = [self._take(raw, f"{prefix}item {number}", "", 1) for number, raw in enumerate(resources, 1)]
            if resources and not any(kinds):
                raise UnknownFormatError("it is a JSON array, but not of FHIR resources: none has a resourceType")
        elif (kind := decode(_HEAD, content).resource_type) == "Bundle":
            bundle = decode(_BUNDLE, content)
            document.bundle_type, document.slots = bundle.type, self._take_bundle(bundle, prefix, 1)
        elif kind:
            position = position or "the resource"
            document.slots = [Slot(position, self._take(content, position, "", 1), None)]
        else:
            raise UnknownFormatError("it is JSON, but not a FHIR resource: it has no resourceType")
        for read in self._pending:
            try:
                self._items += [read] if isinstance(read, Deletion) else list(self._translate(read))
            except InputError as error:
                self._items.append(Reject(read.position, str(error)))
        if self._earlier and 2 * len(self._earlier) >= self._read:
            raise self._earlier[0]
        return document

    def _take_bundle(self, bundle: r4.Bundle, prefix: str, depth: int) -> list[Slot]:
        if depth > clinical.MAX_DEPTH:
            raise TooLargeError(f"bundles may be nested at most {clinical.MAX_DEPTH} deep")
        if len(bundle.entry) + len(self._items) + len(self._pending) > MAX_RECORDS:
            raise too_many()
        slots = []
        for number, entry in enumerate(bundle.entry, 1):
            position, kind = f"{prefix}entry {number}", ""
            try:
                if entry.modifier_extension:
                    refuse_modifiers([entry])
                if entry.request is None and entry.resource == r4.NOTHING:
                    self._items.append(Skip(position, "entry with no resource"))
                elif entry.request is None or entry.request.method in ("POST", "PUT"):
                    url = entry.request.url if entry.request and entry.request.method == "PUT" else ""
                    kind = self._take(entry.resource, position, entry.full_url, depth, url)
                else:
                    self._take_request(entry.request, position, bundle)
            except InputError as error:
                self._items.append(Reject(position, str(error)))
            slots.append(Slot(position, kind, entry.request))
        if bundle.type == "history":
            self._pending.reverse()  # It lists the newest first.
        return slots

    def _take_request(self, request: r4.Request, position: str, bundle: r4.Bundle) -> None:
        if request.method != "DELETE":
            raise InputError("request.method must be POST, PUT or DELETE: no resource is kept to read or patch")
        if "?" in request.url or "/" not in request.url:
            raise InputError("a DELETE must name its resource as Type/id")
        when = bundle.meta.last_updated or bundle.timestamp
        version = self._source.instant(when, "the bundle's time") if when else ""
        self._pending.append(Deletion(position, references.plain(request.url), version))

    def _take(self, raw: bytes | Raw, position: str, full_url: str, depth: int, put_url: str = "") -> str:
        """Returns the resource's type, or nothing if it has none."""
        kind = ""
        try:
            kind = decode(_HEAD, raw).resource_type
            if kind in _DECODERS:
                self._read += 1
                resource = self._decode(kind, raw)
                if not resource.id and put_url:
                    resource.id = "" if "?" in put_url else references.plain(put_url).rpartition("/")[2]
                self._index(_Read(position, kind, resource, full_url))
            elif kind == "Bundle":
                self._take_bundle(decode(_BUNDLE, raw), f"{position}, ", depth + 1)
            elif _TYPE_NAME.fullmatch(kind):
                refuse_earlier_version(kind)
                self._items.append(Skip(position, kind))
                if full_url.startswith("urn:"):
                    self._subjects[full_url] = None
            else:
                raise InputError("it has no valid resourceType")
        except InputError as error:
            if isinstance(error, EarlierVersionError):
                self._earlier.append(error)
            self._items.append(Reject(position, str(error)))
        return kind

    def _decode(self, kind: str, raw: bytes | Raw) -> r4.Resource:
        try:
            resource = decode(_DECODERS[kind], raw)
        except InputError as error:
            refuse_earlier_version(kind, raw)
            raise InputError(f"{kind}: {error}") from None
        if isinstance(resource, r4.Clinical) and resource.subject is None:
            refuse_earlier_version(kind, raw)
        return resource

    def _index(self, read: _Read) -> None:
        self._pending.append(read)
        if isinstance(read.resource, r4.Patient):
            subject = references.names_of(read.resource, read.full_url)
            self._subjects.update(dict.fromkeys((read.full_url, *subject.references), subject))
            self._subjects.pop("", None)
        elif isinstance(read.resource, r4.Medication):
            self._drugs[read.full_url] = read.resource

    def _translate(self, read: _Read) -> Iterator[Item]:
        position, kind, resource, full_url = read
        refuse_modifiers([resource])
        if isinstance(resource, r4.Clinical):
            yield from self._entry(read, resource)
        elif isinstance(resource, r4.Patient):
            yield from self._patient(position, resource, references.names_of(resource, full_url))
        elif isinstance(resource, r4.Medication):
            reference = f"Medication/{resource.id}" if resource.id else references.plain(full_url)
            yield Drug(position, reference, clinical.medication_codes(resource))
        elif isinstance(resource, r4.Consent):
            decided = consent.decision(resource, self._source) if counts(kind, resource) else None
            subject = decided and self._subject(resource.patient, resource)
            yield Permission(position, subject, *decided) if decided and subject else Skip(position, kind)

    def _entry(self, read: _Read, resource: r4.Clinical) -> Iterator[Item]:
        position, kind, source = read.position, read.kind, self._source
        happened = counts(kind, resource)
        subject = self._subject(resource.subject, resource) if resource.subject or happened else Subject()
        if subject is None:
            yield Skip(position, f"{kind} that is not about a patient")
            return
        if resource.subject and resource.subject.reference.startswith("#"):
            if not (subject.identifiers or resource.id):
                raise InputError("its contained Patient has no identifier")
            subject = subject._replace(references=(f"{kind}/{resource.id}#",) if not subject.identifiers else ())
            patient = _contained(resource, resource.subject.reference)
            assert isinstance(patient, r4.Patient)
            yield self._person(position, patient, subject, is_whole=False)
        issued = None
        if isinstance(resource, r4.Observation):
            statements, issued = clinical.observation(resource, source), resource.issued
            if any(focus.reference.startswith(("Patient/", "RelatedPerson/")) for focus in resource.focus):
                happened = happened and all(self._subject(focus, resource) == subject for focus in resource.focus)
        elif isinstance(resource, r4.Condition):
            statements = clinical.condition(resource, source)
        elif isinstance(resource, r4.Procedure):
            statements = clinical.procedure(resource, source)
        elif isinstance(resource, r4.MedicationUse):
            statements = clinical.medication_use(resource, source, self._drug(resource))
        else:
            assert isinstance(resource, r4.QuestionnaireResponse)
            statements = clinical.questionnaire(resource, source)
        version = self._version(resource, issued if happened else None)
        yield Entry(position, _key(read, resource), subject, statements, version, happened)

    def _patient(self, position: str, patient: r4.Patient, subject: Subject) -> Iterator[Item]:
        refuse_modifiers(patient.link)
        yield self._person(position, patient, subject, is_whole=True)
        for link in patient.link:
            if link.type not in ("replaced-by", "replaces", "refer", "seealso"):
                raise InputError(f"Patient.link.type{quoted(link.type)} is not known")
            if other := self._subject(link.other, patient):
                is_retired = link.type in ("replaced-by", "refer")
                yield Link(position, subject, other) if is_retired else Link(position, other, subject)

    def _person(self, position: str, patient: r4.Patient, subject: Subject, *, is_whole: bool) -> Person:
        if patient.gender not in _SEXES:
            raise InputError("Patient.gender must be female, male, other or unknown")
        name = min(patient.name, key=lambda it: (it.use in ("old", "maiden"), it.use != "official"), default=r4.Name())
        current = (it for it in patient.address if it.use not in ("old", "work", "billing") and not it.period.end)
        address = next(current, r4.Address())
        died = self._source.day(patient.deceased_date_time, "Patient.deceased") or patient.deceased_boolean
        return Person(
            position,
            subject,
            self._version(patient, None),
            name=" ".join(filter(None, [*name.given, name.family])) or name.text or None,
            born=self._source.day(patient.birth_date and patient.birth_date.partition("T")[0], "Patient.birthDate"),
            sex=_SEXES[patient.gender],
            died=died or (False if is_whole else None),
            postcode=address.postal_code,
            country=address.country,
        )

    def _subject(self, given: r4.Reference | None, holder: r4.Resource) -> Subject | None:
        if given is None:
            raise InputError("it names no patient")
        if given.reference in self._subjects:
            return self._subjects[given.reference]
        if given.reference.startswith("#"):
            patient = _contained(holder, given.reference)
            return references.names_of(patient, "")._replace(references=()) if isinstance(patient, r4.Patient) else None
        subject = references.patient_named_by(given)
        return self._subjects.get(subject.references[0], subject) if subject and subject.references else subject

    def _drug(self, use: r4.MedicationUse) -> tuple[Code, ...] | str:
        reference = use.medication_reference.reference if use.medication_reference else ""
        if not reference:
            return references.codes(use.medication_codeable_concept)
        medication = _contained(use, reference) if reference.startswith("#") else self._drugs.get(reference)
        return (
            clinical.medication_codes(medication)
            if isinstance(medication, r4.Medication)
            else references.plain(reference)
        )

    def _version(self, resource: r4.Resource, issued: str | None) -> str:
        meta = resource.meta
        number = meta.version_id.zfill(16) if meta.version_id.isdecimal() and len(meta.version_id) <= 16 else ""
        if meta.last_updated:
            return self._source.instant(meta.last_updated, "meta.lastUpdated") + number
        if number or not issued:
            return number
        is_revised = isinstance(resource, r4.Observation) and resource.status in ("amended", "corrected")
        return self._source.instant(issued, "Observation.issued") + ("+" if is_revised else "")


def _contained(holder: r4.Resource, reference: str) -> r4.Resource | None:
    """None if it is of a type that is not read."""
    for raw in holder.contained:
        if (head := decode(_HEAD, raw)).id == reference[1:]:
            return decode(_DECODERS[head.resource_type], raw) if head.resource_type in _DECODERS else None
    raise InputError("it refers to a contained resource that it does not contain")


def _key(read: _Read, resource: r4.Clinical) -> str | None:
    if resource.id:
        return f"{read.kind}/{resource.id}"
    given = resource.identifier if isinstance(resource.identifier, tuple) else (resource.identifier,)
    if given and given[0].system and given[0].value:
        # Laboratories give all the results of one order the same identifier.
        what = references.codes(resource.code)[:1] if isinstance(resource, r4.Observation) else ()
        return "|".join([read.kind, given[0].system, given[0].value, *map(str, what)])
    return references.plain(read.full_url) or None
