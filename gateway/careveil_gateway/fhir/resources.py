"""The fields of FHIR R4 that the gateway reads. These types are the allow-list: the decoder skips all else.

Of what is declared here, only codes, numbers and dates become facts. Ids, references and identifiers become keyed
hashes; a name, a birth date and a record number are sealed at the gateway; a postcode is used and dropped.
"""

from msgspec import Raw, Struct

from careveil.facts import Comparator

NOTHING = Raw(b"null")
UCUM = "http://unitsofmeasure.org"


class Element(Struct, rename="camel", frozen=True, gc=False):
    pass


class Coding(Element, frozen=True):
    system: str = ""
    code: str = ""


class Coded(Element, frozen=True):
    coding: tuple[Coding, ...] = ()


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""
    use: str = ""
    type: Coded = Coded()


class Reference(Element, frozen=True):
    reference: str = ""
    type: str = ""
    identifier: Identifier | None = None


class Period(Element, frozen=True):
    start: str | None = None
    end: str | None = None


class Quantity(Element, frozen=True):
    value: float | None = None
    comparator: Comparator | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None


class Extension(Element, frozen=True):
    url: str = ""
    value_decimal: float | None = None


class Backbone(Element, frozen=True):
    modifier_extension: tuple[Extension, ...] = ()


class Meta(Element, frozen=True):
    version_id: str = ""
    last_updated: str | None = None


class Head(Element, frozen=True):
    resource_type: str = ""
    id: str = ""


class Resource(Backbone, frozen=True):
    id: str = ""
    meta: Meta = Meta()
    implicit_rules: str | None = None
    contained: tuple[Raw, ...] = ()


class Name(Element, frozen=True):
    use: str = ""
    text: str = ""
    family: str = ""
    given: tuple[str | None, ...] = ()


class Address(Element, frozen=True):
    use: str = ""
    postal_code: str | None = None
    country: str | None = None
    period: Period = Period()


class PatientLink(Backbone, frozen=True):
    other: Reference = Reference()
    type: str = ""


class Patient(Resource, frozen=True):
    identifier: tuple[Identifier, ...] = ()
    name: tuple[Name, ...] = ()
    gender: str | None = None
    birth_date: str | None = None
    deceased_boolean: bool = False
    deceased_date_time: str | None = None
    address: tuple[Address, ...] = ()
    link: tuple[PatientLink, ...] = ()


class Clinical(Resource, frozen=True):
    """A resource about a patient."""

    identifier: tuple[Identifier, ...] | Identifier = ()
    status: str = ""
    subject: Reference | None = None


class Valued(Backbone, frozen=True):
    code: Coded = Coded()
    value_quantity: Quantity | None = None
    value_codeable_concept: Coded | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_string: str | None = None
    value_range: Element | None = None
    value_ratio: Element | None = None


class Timing(Element, frozen=True):
    bounds_period: Period = Period()


class Schedule(Element, frozen=True):
    event: tuple[str, ...] = ()
    repeat: Timing = Timing()


class Observation(Clinical, frozen=True):
    category: tuple[Element, ...] = ()
    """Only its shape is read: in DSTU2 it is not a list."""
    code: Coded = Coded()
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period = Period()
    effective_timing: Schedule = Schedule()
    issued: str | None = None
    focus: tuple[Reference, ...] = ()
    value_quantity: Quantity | None = None
    value_codeable_concept: Coded | None = None
    value_integer: float | None = None
    value_boolean: bool | None = None
    value_string: str | None = None
    value_range: Element | None = None
    value_ratio: Element | None = None
    component: tuple[Valued, ...] = ()


class Stage(Backbone, frozen=True):
    summary: Coded | None = None
    assessment: tuple[Element, ...] = ()


class Condition(Clinical, frozen=True):
    clinical_status: Coded | None = None
    verification_status: Coded | None = None
    code: Coded = Coded()
    onset_date_time: str | None = None
    onset_period: Period = Period()
    abatement_date_time: str | None = None
    abatement_period: Period = Period()
    recorded_date: str | None = None
    stage: tuple[Stage, ...] = ()


class Procedure(Clinical, frozen=True):
    code: Coded = Coded()
    performed_date_time: str | None = None
    performed_period: Period = Period()


class Ingredient(Backbone, frozen=True):
    item_codeable_concept: Coded = Coded()
    is_active: bool = True


class Medication(Resource, frozen=True):
    code: Coded = Coded()
    ingredient: tuple[Ingredient, ...] = ()


class Dosage(Backbone, frozen=True):
    timing: Schedule = Schedule()


class MedicationUse(Clinical, frozen=True):
    """A MedicationRequest, MedicationStatement, MedicationAdministration or MedicationDispense."""

    intent: str = "order"
    do_not_perform: bool = False
    medication_codeable_concept: Coded = Coded()
    medication_reference: Reference | None = None
    effective_date_time: str | None = None
    effective_period: Period = Period()
    when_handed_over: str | None = None
    authored_on: str | None = None
    date_asserted: str | None = None
    dosage_instruction: tuple[Dosage, ...] = ()


class AnswerCoding(Element, frozen=True):
    code: str = ""
    extension: tuple[Extension, ...] = ()


class Answer(Backbone, frozen=True):
    value_integer: float | None = None
    value_decimal: float | None = None
    value_string: str | None = None
    value_coding: AnswerCoding | None = None
    extension: tuple[Extension, ...] = ()
    item: "tuple[Question, ...]" = ()


class Question(Backbone, frozen=True):
    link_id: str = ""
    answer: tuple[Answer, ...] = ()
    item: "tuple[Question, ...]" = ()


class QuestionnaireResponse(Clinical, frozen=True):
    questionnaire: str = ""
    authored: str | None = None
    item: tuple[Question, ...] = ()


class Provision(Backbone, frozen=True):
    type: str = ""
    purpose: tuple[Coding, ...] = ()
    period: Period = Period()
    provision: "tuple[Provision, ...]" = ()


class Consent(Resource, frozen=True):
    status: str = ""
    scope: Coded = Coded()
    patient: Reference | None = None
    date_time: str | None = None
    policy_rule: Coded = Coded()
    provision: Provision = Provision()


class Request(Element, frozen=True):
    method: str = ""
    url: str = ""


class BundleEntry(Backbone, frozen=True):
    full_url: str = ""
    resource: Raw = NOTHING
    request: Request | None = None


class Bundle(Element, frozen=True):
    type: str = ""
    meta: Meta = Meta()
    timestamp: str | None = None
    entry: tuple[BundleEntry, ...] = ()


TYPES: dict[str, type[Resource]] = {
    "Patient": Patient,
    "Observation": Observation,
    "Condition": Condition,
    "Procedure": Procedure,
    "Medication": Medication,
    "MedicationRequest": MedicationUse,
    "MedicationStatement": MedicationUse,
    "MedicationAdministration": MedicationUse,
    "MedicationDispense": MedicationUse,
    "QuestionnaireResponse": QuestionnaireResponse,
    "Consent": Consent,
}
