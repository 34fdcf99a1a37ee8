"""One of the demo's hospitals, used as its record system and a clinician would use it: over HTTP."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import httpx

from careveil.clinical.reports import Forecasts, PatientList, Timeline
from careveil.roles import Role
from careveil.service.client import Neighbour, checked
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import Hospital, Patient, make_cohort
from careveil_dashboard.sign_in import sign_in_link
from careveil_edge.service import Edge

ADMIN = "demo-admin"
CLINICIAN = "demo-clinician"
_PATIENTS_A_BUNDLE = 100


class DemoHospital:
    def __init__(self, hospital: Hospital, directory: Path, today: date) -> None:
        self.hospital = hospital
        self.patients = make_cohort(hospital, today)
        self.edge = Edge(directory)
        self.record_system = self.edge.tokens.issue("demo-record-system", [Role.RECORD_SYSTEM], timedelta(days=7))
        self._clinician = self.edge.tokens.issue(CLINICIAN, [Role.CLINICIAN], timedelta(days=7))
        self.gateway_url = self.edge.neighbour_url("gateway")
        self._gateway = Neighbour("gateway", self.gateway_url)
        self._edge_api = Neighbour("edge node", self.edge.settings.base_url)

    @property
    def sign_in_link(self) -> str:
        return sign_in_link(self.edge.directory, self._clinician)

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

    def forecasts(self, patient: Patient) -> Forecasts:
        named = {"system": self.hospital.identifier_system, "value": patient.record_number}
        answer = self._gateway.call("POST", "/api/v1/analytics", self.record_system, json=named)
        return Forecasts.model_validate_json(answer.content)

    def patient_list(self, *pseudonyms: str) -> PatientList:
        """What the worker has stored: asking for this scores nobody."""
        selection = {"patients": pseudonyms or None}
        answer = self._edge_api.call("POST", "/api/v1/patients/search", self._clinician, json=selection)
        return PatientList.model_validate_json(answer.content)

    def timeline(self, pseudonym: str) -> Timeline:
        answer = self._edge_api.call("GET", f"/api/v1/patients/{pseudonym}/timeline", self._clinician)
        return Timeline.model_validate_json(answer.content)

    def pages(self, *paths: str) -> list[str]:
        """The dashboard's pages, as the clinician's browser gets them after following the sign-in link."""
        with httpx.Client(base_url=self.edge.neighbour_url("dashboard"), trust_env=False, timeout=60) as browser:
            form = browser.get("/sign-in").text
            csrf = form.partition('name="csrf" value="')[2].partition('"')[0]
            browser.post("/sign-in", data={"token": self._clinician, "csrf": csrf})
            return [checked(browser.get(path), "dashboard").text for path in paths]

    def close(self) -> None:
        for connected in (self._gateway, self._edge_api, self.edge):
            connected.close()
