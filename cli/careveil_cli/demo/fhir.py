"""Synthetic patients as a record system would send them: FHIR R4, with names and record numbers in the clear."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from careveil.concepts import CONCEPT_SYSTEM
from careveil_cli.demo.cohort import Hospital, Patient, Questionnaire, Treatment

Resource = dict[str, Any]

_SNOMED = "http://snomed.info/sct"
_ATC = "http://www.whocc.no/atc"
_DIAGNOSES = {"breast": "C50.9", "prostate": "C61"}
_SURGERY = {"breast": "392021009", "prostate": "90470006"}
_PROCEDURES = {"radiotherapy": "108290001", "chemotherapy": "367336001"}
_DRUGS = {"tamoxifen": "L02BA01", "letrozole": "L02BG04", "leuprorelin": "L02AE02", "isosorbide mononitrate": "C01DA14"}


def transaction(resources: Iterable[Resource]) -> Resource:
    entries = [
        {"resource": r, "request": {"method": "PUT", "url": f"{r['resourceType']}/{r['id']}"}} for r in resources
    ]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def record(hospital: Hospital, patient: Patient) -> Iterator[Resource]:
    """All that the hospital has on one patient."""
    yield {
        "resourceType": "Patient",
        "id": patient.record_number,
        "identifier": [{"system": hospital.identifier_system, "value": patient.record_number}],
        "name": [{"use": "official", "family": patient.family, "given": [patient.given]}],
        "gender": "female" if patient.cancer == "breast" else "male",
        "birthDate": patient.born.isoformat(),
        "address": [{"postalCode": patient.postcode}],
    } | ({"deceasedDateTime": patient.died.isoformat()} if patient.died else {})
    yield _about(patient, "Condition", "diagnosis") | {
        "clinicalStatus": _coded("http://terminology.hl7.org/CodeSystem/condition-clinical", "active"),
        "code": _coded("http://hl7.org/fhir/sid/icd-10", _DIAGNOSES[patient.cancer]),
        "onsetDateTime": patient.diagnosed.isoformat(),
    }
    yield measurement(patient, "29463-7", patient.diagnosed, patient.weight_kg, "kg")
    for treatment in patient.treatments + patient.interventions:
        yield _treatment(patient, treatment)
    for questionnaire in patient.questionnaires + patient.screenings:
        yield response(patient, questionnaire)
    for reading in patient.readings:
        yield measurement(patient, "41950-7", reading.day, reading.steps, "/d")
        yield measurement(patient, "93832-4", reading.day, reading.sleep_hours, "h")


def measurement(patient: Patient, loinc: str, day: date, value: float, unit: str) -> Resource:
    return _about(patient, "Observation", f"{loinc}-{day}") | {
        "status": "final",
        "code": _coded("http://loinc.org", loinc),
        "effectiveDateTime": day.isoformat(),
        "valueQuantity": {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit},
    }


def response(patient: Patient, questionnaire: Questionnaire) -> Resource:
    answers = enumerate(questionnaire.answers, start=1)
    return _about(patient, "QuestionnaireResponse", f"{questionnaire.instrument}-{questionnaire.day}") | {
        "questionnaire": f"https://example.org/Questionnaire/{questionnaire.instrument}",
        "status": "completed",
        "authored": questionnaire.day.isoformat(),
        "item": [{"linkId": f"q{item}", "answer": [{"valueInteger": answer}]} for item, answer in answers],
    }


def _treatment(patient: Patient, treatment: Treatment) -> Resource:
    period = {"start": treatment.start.isoformat()} | ({"end": treatment.end.isoformat()} if treatment.end else {})
    if treatment.name in _DRUGS:
        return _about(patient, "MedicationStatement", treatment.name) | {
            "status": "active",
            "medicationCodeableConcept": _coded(_ATC, _DRUGS[treatment.name]),
            "effectivePeriod": period,
        }
    code = _SURGERY[patient.cancer] if treatment.name == "surgery" else _PROCEDURES.get(treatment.name)
    return _about(patient, "Procedure", treatment.name) | {
        "status": "completed" if treatment.end else "in-progress",
        "code": _coded(_SNOMED, code) if code else _coded(CONCEPT_SYSTEM, treatment.name),
        "performedPeriod": period,
    }


def _about(patient: Patient, kind: str, suffix: str) -> Resource:
    subject = {"reference": f"Patient/{patient.record_number}", "display": f"{patient.given} {patient.family}"}
    return {"resourceType": kind, "id": re.sub("[ _]", "-", f"{patient.record_number}-{suffix}"), "subject": subject}


def _coded(system: str, code: str) -> Resource:
    return {"coding": [{"system": system, "code": code}]}
