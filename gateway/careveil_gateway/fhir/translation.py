"""From decoded resources to items."""

from collections.abc import Iterator
from typing import NamedTuple

from careveil.concepts import Code
from careveil.errors import InputError
from careveil_gateway.fhir import clinical, consent, references
from careveil_gateway.fhir import resources as r4
from careveil_gateway.fhir.decoding import DECODERS, HEAD, decode
from careveil_gateway.fhir.statuses import counts, quoted, refuse_modifiers
from careveil_gateway.intake.items import Drug, Entry, Item, Link, Permission, Person, Skip, Subject
from careveil_gateway.intake.sources import Source

_SEXES = {"female": "female", "male": "male", "other": "other", "unknown": None, None: None}


class Read(NamedTuple):
    position: str
    kind: str
    resource: r4.Resource
    full_url: str


class Translator:
    """For the resources of one document. Index them all first, and their references resolve in any order."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._subjects: dict[str, Subject | None] = {}
        self._drugs: dict[str, r4.Medication] = {}
        self._full_url = ""
        """Of the resource that is being translated, whose relative references are to the same server."""

    def index(self, read: Read) -> None:
        if isinstance(read.resource, r4.Patient):
            subject = references.names_of(read.resource, read.full_url)
            self._subjects.update(dict.fromkeys((read.full_url, *subject.references), subject))
            self._subjects.pop("", None)
        elif isinstance(read.resource, r4.Medication):
            self._drugs[read.full_url] = read.resource
        elif isinstance(read.resource, r4.Condition) and read.full_url:
            self.note_other(read.full_url)

    def note_other(self, full_url: str) -> None:
        """Something that is not a patient has this address."""
        self._subjects[full_url] = None

    def translate(self, read: Read) -> list[Item]:
        """Raises `InputError` if any of the resource cannot be used."""
        self._full_url = read.full_url
        return list(self._items(read))

    def _items(self, read: Read) -> Iterator[Item]:
        position, kind, resource, full_url = read
        refuse_modifiers([resource])
        if isinstance(resource, r4.Clinical):
            yield from self._entry(read, resource)
        elif isinstance(resource, r4.Patient):
            yield from self._patient(position, resource, references.names_of(resource, full_url))
        elif isinstance(resource, r4.Medication):
            codes = clinical.medication_codes(resource)
            reference = f"Medication/{resource.id}" if resource.id else references.plain(full_url) or str(codes)
            yield Drug(position, references.located(reference, full_url), codes)
        elif isinstance(resource, r4.Consent):
            decided = consent.decision(resource, self._source) if counts(kind, resource) else None
            subject = decided and self._subject(resource.patient, resource)
            yield Permission(position, subject, *decided) if decided and subject else Skip(position, kind)

    def _entry(self, read: Read, resource: r4.Clinical) -> Iterator[Item]:
        position, kind, source = read.position, read.kind, self._source
        happened = counts(kind, resource)
        subject = self._subject(resource.subject, resource) if resource.subject or happened else Subject()
        if subject is None:
            yield Skip(position, f"{kind} that is not about a patient")
            return
        if resource.subject and resource.subject.reference.startswith("#"):
            if not (subject.identifiers or resource.id):
                raise InputError("its contained Patient has no identifier")
            own = references.located(f"{kind}/{resource.id}#", read.full_url)
            subject = subject._replace(references=(own,) if not subject.identifiers else ())
            patient = _contained(resource, resource.subject.reference)
            assert isinstance(patient, r4.Patient)
            yield self._person(position, patient, subject, is_whole=False)
        if isinstance(resource, r4.Observation):
            statements = clinical.observation(resource, source)
            if resource.focus and not all(self._is_about(subject, focus, resource) for focus in resource.focus):
                statements = []
        elif isinstance(resource, r4.Condition):
            statements = clinical.condition(resource, source)
        elif isinstance(resource, r4.Procedure):
            statements = clinical.procedure(resource, source)
        elif isinstance(resource, r4.MedicationUse):
            statements = clinical.medication_use(resource, source, self._drug(resource))
        else:
            assert isinstance(resource, r4.QuestionnaireResponse)
            statements = clinical.questionnaire(resource, source)
        version = self._version(resource)
        if not version and happened and isinstance(resource, r4.Observation):
            version = clinical.issue_version(resource, source)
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
            self._version(patient),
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
        for name in (references.located(given.reference, self._full_url), given.reference):
            if name in self._subjects:
                return self._subjects[name]
        if given.reference.startswith("#"):
            patient = _contained(holder, given.reference)
            return references.names_of(patient, "")._replace(references=()) if isinstance(patient, r4.Patient) else None
        subject = references.patient_named_by(given, self._full_url)
        return self._subjects.get(subject.references[0], subject) if subject and subject.references else subject

    def _drug(self, use: r4.MedicationUse) -> tuple[Code, ...] | str:
        reference = use.medication_reference.reference if use.medication_reference else ""
        if not reference:
            return references.codes(use.medication_codeable_concept)
        medication = _contained(use, reference) if reference.startswith("#") else self._drugs.get(reference)
        return (
            clinical.medication_codes(medication)
            if isinstance(medication, r4.Medication)
            else references.located(reference, self._full_url)
        )

    def _is_about(self, subject: Subject, focus: r4.Reference, holder: r4.Resource) -> bool:
        """A focus on the patient's tumour leaves the result theirs. One on a foetus or a relative does not."""
        if not focus.reference or "RelatedPerson/" in focus.reference:
            return False
        return self._subject(focus, holder) in (None, subject)

    def _version(self, resource: r4.Resource) -> str:
        meta = resource.meta
        number = meta.version_id.zfill(16) if meta.version_id.isdecimal() and len(meta.version_id) <= 16 else ""
        return self._source.instant(meta.last_updated, "meta.lastUpdated") + number if meta.last_updated else number


def _contained(holder: r4.Resource, reference: str) -> r4.Resource | None:
    """None if it is of a type that is not read."""
    for raw in holder.contained:
        if (head := decode(HEAD, raw)).id == reference[1:]:
            return decode(DECODERS[head.resource_type], raw) if head.resource_type in DECODERS else None
    raise InputError("it refers to a contained resource that it does not contain")


def _key(read: Read, resource: r4.Clinical) -> str | None:
    if resource.id:
        return references.located(f"{read.kind}/{resource.id}", read.full_url)
    given = resource.identifier if isinstance(resource.identifier, tuple) else (resource.identifier,)
    if given and given[0].system and given[0].value:
        # Laboratories give all the results of one order the same identifier.
        what = references.codes(resource.code)[:1] if isinstance(resource, r4.Observation) else ()
        return "|".join([read.kind, given[0].system, given[0].value, *map(str, what)])
    return references.located(read.full_url) or None
