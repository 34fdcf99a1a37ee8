"""What the demo does, step by step. Each step returns what it found, and raises if something did not hold."""

import json
import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
from markupsafe import escape

from careveil.errors import CareveilError
from careveil.files import write_private
from careveil.study import read_study
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import Patient, Questionnaire
from careveil_cli.demo.hospital import ADMIN, CLINICIAN, DemoHospital
from careveil_cli.demo.network import Network
from careveil_cloud.registry.models import list_versions
from careveil_cloud.runs import status
from careveil_cloud.runs.state import OPEN
from careveil_cloud.runs.submission import submit
from careveil_cloud.service import Cloud
from careveil_cloud.sites.enrolment import invite, list_sites
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.encrypted.stored import downloaded, predict_patient
from careveil_edge.ledger.charges import list_charges
from careveil_edge.models.store import held_models
from careveil_edge.studies.approval import approve
from careveil_edge.training.news import sync_offers

STUDY = "quality-of-life"
TOLERANCE = 1e-3

_BAD_WEEK = (3,) * 8 + (4,) * 4 + (2,) * 5 + (4, 4) + (3,) * 9 + (2, 2)
_GOOD_WEEK = (1,) * 28 + (7, 7)


class Story:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._cloud = Cloud(network.cloud)
        self._today = date.today()  # noqa: DTZ011 - patients answer by the local calendar
        self._hospitals = [DemoHospital(hospital, site, self._today) for hospital, site in network.sites.items()]
        self._shown = self._hospitals[0]
        self._patient = next(patient for patient in self._shown.patients if self._is_a_good_example(patient))

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            "Enrolling the sites": self._enrol,
            "Sending synthetic patients as FHIR R4": self._send_cohorts,
            "Training in the federation": self._train,
            "Predicting at the site, and encrypted in the cloud": self._predict,
            "Opening the dashboard": self._open_dashboard,
            "Posting a new questionnaire": self._post_questionnaire,
        }

    def invitation(self) -> str:
        """What to try next, with the files that it needs."""
        good_week = fhir.response(self._patient, Questionnaire(self._today, _GOOD_WEEK))
        answers, header = self._network.directory / "questionnaire.json", self._network.directory / "token.header"
        write_private(answers, json.dumps(good_week, indent=2).encode())
        write_private(header, f"Authorization: Bearer {self._shown.record_system}\n".encode())
        curl = ["curl", "-H", f"@{header}", "--json", f"@{answers}", f"{self._shown.gateway_url}/fhir"]
        return (
            f"Sign in to {self._shown.hospital.title}'s dashboard:\n\n  {self._shown.sign_in_link}\n\n"
            f"Open {self._name}, post better answers to the gateway, and reload the page:\n\n  {shlex.join(curl)}\n"
        )

    def close(self) -> None:
        for hospital in self._hospitals:
            hospital.close()
        self._cloud.close()

    def _enrol(self) -> str:
        self._network.wait_until_ready()
        for each in self._hospitals:
            each.edge.uplink.join(invite(self._cloud, each.hospital.name, ADMIN), ADMIN)
        with self._cloud.database.read() as connection:
            enrolled = [site.name for site in list_sites(connection)]
        _expect(len(enrolled) == len(self._hospitals), "every site is enrolled")
        return f"{', '.join(enrolled)} joined, each with a one-time invitation."

    def _send_cohorts(self) -> str:
        with ThreadPoolExecutor() as pool:
            resources = sum(pool.map(DemoHospital.send_cohort, self._hospitals))
        patients = sum(len(each.patients) for each in self._hospitals)
        return f"{patients:,} synthetic patients, in {resources:,} resources, went through the gateways."

    def _train(self) -> str:
        run = submit(self._cloud, read_study(STUDY), "demo-researcher")
        for each in self._hospitals:
            sync_offers(each.edge)
            approve(each.edge, run, ADMIN)
            sync_offers(each.edge)
        self._network.wait_for(lambda: status.status(self._cloud, run).state not in OPEN, "the run to end")
        ended = status.status(self._cloud, run)
        _expect(ended.state == "finished", f"the run finishes ({ended.reason})")
        _expect(ended.epsilon is not None, "the run has differential privacy")
        charged = [self._patients_charged(each, run) for each in self._hospitals]
        _expect(all(charged), "every site's ledger has charged its patients")
        return (
            f"{ended.round} masked sums at epsilon {ended.epsilon:.3g}. The ledgers charged "
            f"{' + '.join(map(str, charged))} patients, and every site verified the signed model {STUDY}/1."
        )

    def _patients_charged(self, hospital: DemoHospital, run: str) -> int:
        def held() -> list[str]:
            with hospital.edge.database.read() as connection:
                return [model.sha256 for model in held_models(connection)]

        with self._cloud.database.read() as connection:
            registered = [version.sha256 for version in list_versions(connection, STUDY)]
        _expect(self._network.wait_for(held, "the model to arrive") == registered, "sites hold the registry's model")
        with hospital.edge.database.read() as connection:
            return sum(charge.patients or 0 for charge in list_charges(connection) if charge.run == run)

    def _predict(self) -> str:
        edge, told = self._shown.edge, self._shown.forecasts(self._patient)
        clear = predict_patient(edge, CLINICIAN, downloaded(edge, STUDY), told.patient)
        encrypted = predict_patient(edge, CLINICIAN, EncryptedModel.from_cloud(edge, STUDY), told.patient)
        difference = float(np.abs(clear.values - encrypted.values).max())
        _expect(difference <= TOLERANCE, f"the encrypted prediction is within {TOLERANCE} of the clear one")
        answered = [prediction.value or 0 for prediction in told.forecasts[0].predictions]
        _expect(np.allclose(answered, clear.values.ravel(), atol=0.05), "the gateway gives the same prediction")
        return (
            f"{self._name}'s {clear.targets[0]} in {clear.horizon_days[0]} days is {clear.values[0, 0]:.3f} at the "
            f"site and {encrypted.values[0, 0]:.3f} from ciphertexts. All {len(clear.targets)} scales agree to "
            f"{TOLERANCE}."
        )

    def _open_dashboard(self) -> str:
        self._network.wait_for(lambda: not self._shown.patient_list().waiting, "the patients to be scored")
        listed = self._shown.patient_list()
        _expect(listed.total == len(self._shown.patients), "every patient is in the list")
        patient_list, page = self._shown.pages("/", f"/patients/{self._shown.forecasts(self._patient).patient}")
        _expect(listed.patients[0].patient in patient_list, "the list starts with the most pressing patient")
        _expect(escape(self._patient.family) in page and "<svg" in page, "the patient's page has a name and timeline")
        return f"It ranks {listed.total} patients, and shows each one's timeline and predictions."

    def _post_questionnaire(self) -> str:
        pseudonym = self._shown.forecasts(self._patient).patient
        before = self._shown.timeline(pseudonym).forecasts[0].predictions[0]
        yesterday = self._today - timedelta(days=1)
        self._shown.send([fhir.response(self._patient, Questionnaire(yesterday, _BAD_WEEK))])
        self._network.wait_for(
            lambda: self._shown.patient_list(pseudonym).patients[0].last_answered == yesterday.isoformat(),
            "the worker to rescore the patient",
        )
        after = self._shown.timeline(pseudonym).forecasts[0].predictions[0]
        _expect((after.value or 0) > (before.value or 0), "worse answers give a worse prediction")
        change = f"{before.label.lower()} from {before.value:.0f} to {after.value:.0f}"
        return f"{self._name} reported a bad week, and the site moved the predicted {change} by itself."

    @property
    def _name(self) -> str:
        return f"{self._patient.given} {self._patient.family} ({self._patient.record_number})"

    def _is_a_good_example(self, patient: Patient) -> bool:
        """Well so far, with a history, and due for the next questionnaire."""
        last = patient.questionnaires[-1]
        return len(patient.questionnaires) >= 5 and last.answers[17] <= 2 and 70 < (self._today - last.day).days < 100


def _expect(held: bool, claim: str) -> None:
    if not held:
        raise CareveilError(f"the demo found that this does not hold: {claim}")
