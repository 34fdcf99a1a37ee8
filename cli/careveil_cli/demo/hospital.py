"""One of the demo's hospitals, used as its record system and its staff would use it: over HTTP."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from careveil.contracts.advice import Advice, Choice, Decision, Ground, NewDecision
from careveil.contracts.reports import Concern, Forecasts, Timeline
from careveil.contracts.tumour import PatientTumourType
from careveil.contracts.worklist import NewFollowUp, Ownership, Selection, Worklist, answers_digest
from careveil.errors import ConflictError
from careveil.roles import Role
from careveil.service.client import ServiceClient, checked
from careveil.service.pages.sessions import sign_in_link
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import Hospital, Patient, Questionnaire, make_cohort
from careveil_cli.tokens import issue
from careveil_edge import Edge

Shape = TypeVar("Shape", bound=BaseModel)

ADMIN = "demo-admin"
CLINICIAN = "demo-clinician"
STAFF = {Role.CLINICIAN: CLINICIAN, Role.SITE_ADMIN: ADMIN, Role.PRIVACY_OFFICER: "demo-privacy-officer"}
LOCAL_CODE = "WEIGHT-KG"
_PATIENTS_A_BUNDLE = 100


class DemoHospital:
    def __init__(self, hospital: Hospital, directory: Path, today: date) -> None:
        self.hospital = hospital
        self.patients = make_cohort(hospital, today)
        self.edge = Edge(directory)
        self.record_system = issue(self.edge, "demo-record-system", [Role.RECORD_SYSTEM], days=7)
        self._tokens = {role: issue(self.edge, user, [role], days=7) for role, user in STAFF.items()}
        self.gateway_url = self.edge.neighbour_url("gateway")
        self._gateway = ServiceClient("gateway", self.gateway_url)
        self._edge_api = ServiceClient("edge node", self.edge.settings.base_url)

    def sign_in_link(self, role: Role) -> str:
        return sign_in_link(self.edge.directory, issue(self.edge, STAFF[role], [role], days=7, is_link=True))

    def token(self, role: Role) -> str:
        return self._tokens[role]

    def send_cohort(self) -> int:
        """Post every patient's record to the gateway, and return how many resources that took."""
        count = 0
        for start in range(0, len(self.patients), _PATIENTS_A_BUNDLE):
            some = self.patients[start : start + _PATIENTS_A_BUNDLE]
            resources = [resource for patient in some for resource in fhir.record(self.hospital, patient)]
            self.send(resources)
            count += len(resources)
        return count

    def send(self, resources: Iterable[fhir.Resource]) -> None:
        headers = {"Content-Type": "application/fhir+json"}
        self._gateway.call("POST", "/fhir", self.record_system, json=fhir.transaction(resources), headers=headers)

    def send_faulty(self, resources: Iterable[fhir.Resource]) -> None:
        """As a batch, of which the gateway keeps what it can use and lists the rest as rejects."""
        self._gateway.call("POST", "/fhir", self.record_system, json=fhir.transaction(resources) | {"type": "batch"})

    def forecasts(self, patient: Patient) -> Forecasts:
        named = {"system": self.hospital.identifier_system, "value": patient.record_number}
        answer = self._gateway.call("POST", "/api/v1/analytics", self.record_system, json=named)
        return Forecasts.model_validate_json(answer.content)

    def send_genome(self, patient: Patient, files: dict[str, str]) -> PatientTumourType:
        named = {"system": self.hospital.identifier_system, "value": patient.record_number}
        sent = [("file", (name, content.encode())) for name, content in files.items()]
        answer = self._gateway.call("POST", "/api/v1/tumour-type", self.record_system, data=named, files=sent)
        return PatientTumourType.model_validate_json(answer.content)

    def ask(self, shape: type[Shape], method: str, path: str, body: BaseModel | None = None) -> Shape:
        """Call the edge node as the clinician."""
        sent = body and body.model_dump(mode="json")
        answer = self._edge_api.call(method, f"/api/v1/{path}", self._tokens[Role.CLINICIAN], json=sent)
        return shape.model_validate_json(answer.content)

    def worklist(self, **selection: Any) -> Worklist:
        """What the worker has stored: asking for this scores nobody."""
        return self.ask(Worklist, "POST", "patients/search", Selection(**selection))

    def timeline(self, pseudonym: str) -> Timeline:
        return self.ask(Timeline, "GET", f"patients/{pseudonym}/timeline")

    def pages(self, role: Role, *paths: str) -> list[str]:
        """The dashboard's pages, as a browser gets them after following that role's sign-in link."""
        with httpx.Client(base_url=self.edge.neighbour_url("dashboard"), trust_env=False, timeout=60) as browser:
            form = browser.get("/sign-in").text
            csrf = form.partition('name="csrf" value="')[2].partition('"')[0]
            browser.post("/sign-in", data={"token": self._tokens[role], "csrf": csrf})
            pages = [checked(browser.get(path), "dashboard").text for path in paths]
            csrf = pages[-1].partition('name="csrf" value="')[2].partition('"')[0]
            browser.post("/sign-out", data={"csrf": csrf})
            return pages

    def close(self) -> None:
        for connected in (self._gateway, self._edge_api, self.edge):
            connected.close()


_BACKLOG_DAYS = 7


def faulty_records(patient: Patient, today: date) -> list[fhir.Resource]:
    """An answer that the form does not offer, and a weight in a unit of length."""
    return [
        fhir.response(patient, Questionnaire(today - timedelta(days=2), (9,) * 30)),
        fhir.measurement(patient, "29463-7", today, 170, "cm"),
    ]


def locally_coded(patient: Patient) -> fhir.Resource:
    """A weight from the ward's own scales, under a code that the site has yet to map."""
    code = {"coding": [{"system": "https://ward.example.org/codes", "code": LOCAL_CODE}]}
    return fhir.measurement(patient, LOCAL_CODE, patient.diagnosed, round(patient.weight_kg), "kg") | {"code": code}


def catch_up(hospital: DemoHospital, today: date, example: str) -> None:
    """The clinician has dealt with all but the last week's answers and the red flags, and has a few patients."""
    listed = hospital.worklist(progress="to-contact", limit=200).patients
    for place, standing in enumerate(listed):
        path = f"patients/{standing.patient}"
        if place % 4 == 1:
            hospital.ask(Ownership, "PUT", f"{path}/mine", Ownership(mine=True))
        is_old = (standing.last_answered or "") < (today - timedelta(days=_BACKLOG_DAYS)).isoformat()
        if is_old and standing.concern != Concern.RED_FLAG:
            seen = answers_digest(standing)
            mark = NewFollowUp(progress="contacted" if place % 5 else "snoozed", outcome="advice", answers=seen)
            with suppress(ConflictError):  # A model that is fitted meanwhile can open another alert.
                hospital.ask(NewFollowUp, "PUT", f"{path}/follow-up", mark)
    hospital.ask(Ownership, "PUT", f"patients/{example}/mine", Ownership(mine=True))
    suggested = hospital.ask(Advice, "GET", f"patients/{example}/suggestions").alone
    for name in [each.interventions[0].name for each in suggested if each.effects][-1:]:
        deferred = NewDecision(intervention=name, choice=Choice.DEFER, reason=Ground.DISCUSS_FIRST)
        hospital.ask(Decision, "POST", f"patients/{example}/decisions", deferred)
