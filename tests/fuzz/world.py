"""A site and a cloud that hold one of everything, and a good request for each of their routes."""

import hashlib
import io
import json
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import msgspec
from werkzeug import Request

from careveil import he
from careveil.contracts import trust
from careveil.encrypted_store import Shape
from careveil.encrypted_training.messages import Registration
from careveil.encrypted_training.owner import Owner
from careveil.facts import Batch, Fact, Record
from careveil.genomes.packing import upload_of
from careveil.roles import Role
from careveil.study import read_study
from careveil.wire.federation_pb2 import Enrolment, RunRequest, Turn
from careveil.wire.protocol import PROTOCOL
from careveil.wire.serving_pb2 import KeyUpload
from careveil_cloud.runs import submission
from careveil_cloud.sites.enrolment import invite
from careveil_cloud.worker import work_once
from careveil_edge.encrypted.keys import own_circuit
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.runs.news import sync_offers
from careveil_edge.stores import rows
from careveil_gateway.admin.data_quality import quality_of
from careveil_gateway.intake.feeds import note_yields
from careveil_gateway.intake.report import Unmapped
from careveil_gateway.settings import SourceSettings
from testbed.hl7v2 import result
from testbed.hospital import HOSPITAL, Hospital
from tests.support import fhir, serving
from tests.support.consortium import PRIVATE, STUDY_TEXT, acceptance, load, table
from tests.support.gradients import problem
from tests.support.stores import STUDY
from tests.support.tumour_models import cohort

BLOCK = "b" * 32
EMERGENCY = {"reason": "Collapsed on the ward"}
_FOR_RESEARCHERS = "/api/v1/runs", "/api/v1/models", "/api/v1/hosted", "/api/v1/sites"


class World(ExitStack):
    def __init__(self, directory):
        super().__init__()
        teams = {"care_teams": {"all_patients": ["dr-ames"]}}
        self.site = site = self.enter_context(closing(Hospital(directory / "riverside", teams)))
        self.serving = self.enter_context(serving.Serving(directory, runs={"poll_seconds": 0.01}))
        self.cloud, self.invitation = self.serving.cloud, invite(self.serving.cloud, "riverside", "admin")
        self.token = site.edge.tokens.issue("dr-ames", Role)
        site.serve("gateway", "edge")
        site.install_model()
        site.edge.uplink.join(self.invitation, "admin")
        for name in ("north", "south"):
            self.serving.site(name)
        self.patient, self.spare = site.admit(2)
        self.pseudonym = site.pseudonym(self.patient)
        self.run = submission.submit(self.cloud, PRIVATE, "researcher")
        self.reviewed = submission.submit(self.cloud, read_study("quality-of-life"), "researcher")
        sync_offers(site.edge)
        for seed in range(2):
            self.serving.publish(serving.linear(seed), "risk", quota=10**6)
        self.accepted = {"intervention": "psychological_therapy", "choice": "accept", "reason": "clinical-need"}
        path = f"/patients/{self.pseudonym}/decisions"
        self.decision = site.clinic.call("POST", path, Role.CLINICIAN, json=self.accepted).json["id"]

    def app(self, section):
        """It takes each request as coming from someone with every role, or from the site."""

        def admitted(environ, start_response):
            request = Request(environ)
            body, is_site = request.get_data(), section == "cloud" and not request.path.startswith(_FOR_RESEARCHERS)
            header = self._signature(request, body) if is_site else f"Bearer {token}"
            return app(environ | {"wsgi.input": io.BytesIO(body), "HTTP_AUTHORIZATION": header}, start_response)

        app = self.serving.app if section == "cloud" else getattr(self.site, section).create_app()
        token = self.cloud.tokens.issue("dr-cole", Role) if section == "cloud" else self.token
        return admitted

    def _signature(self, request, body):
        unsigned = trust.RequestSignature("riverside", int(time.time()), hashlib.sha256(body).hexdigest())
        statement = unsigned.statement(self.cloud.id, request.method, request.full_path.removesuffix("?"))
        signed = trust.sign(self.site.edge.uplink.keys.signer, "request", statement)
        return replace(unsigned, signature=signed.signature).to_header()

    def gateway_requests(self):
        """The real value of each path variable, and what else some routes need, in the order in which to call them."""
        named = {"system": HOSPITAL.identifier_system, "value": self.patient.record_number}
        person = fhir.patient(identifier=[named], meta=fhir.updated("2020-03-05T08:00:00Z"))
        weight, view = fhir.observation(), {"patientId": "ann"}
        sheet = {
            "patient": self.pseudonym,
            "instrument": "qlq-c30",
            "date": "2020-03-04",
            "answers": {"29": 4, "30": 5},
        }
        gateway, code = self.site.gateway, Unmapped("code", "urn:lab|psa")
        gateway.settings.sources["lab"] = SourceSettings(server={"url": gateway.settings.base_url})
        with gateway.database.write() as connection:
            note_yields(connection, gateway.keys, "lab", [], {patient: {code} for patient in "abc"})
        [dropped] = quality_of(gateway, "tester", "lab").dropped
        searched = {"kind": "Observation", "query": {"patient": f"cv-{self.pseudonym}", "_format": "xml"}}
        return {"kind": "Observation", "id": "o1", "pseudonym": self.pseudonym}, {
            "POST /fhir": {"body": fhir.bundle(person)},
            "POST /fhir/*$validate": {"body": {"resourceType": "Observation", "status": "final"}},
            "GET /fhir/{kind}": searched,
            "POST /fhir/{kind}/_search": searched,
            "[PD][UE]* /fhir/{kind}": {"body": weight, "query": {"identifier": "urn:lab|1"}},
            "PUT /fhir/*": {"body": weight},
            "POST /fhir/*": {"body": {"resourceType": "Observation", "status": "cancelled", "id": "o2"}},
            "* /api/v1/sources/quality": {"query": {"source": "lab"}},
            "* /api/v1/sources/mappings": {"body": {"key": dropped.key, "value": "psa"}},
            "* /api/v1/sources/pulls": {"body": {"source": "lab"}},
            "* /api/v1/intake": {"body": result()},
            "* /api/v1/identities/lookup": {"body": {"patients": [self.pseudonym]}},
            "* /api/v1/identities/launch": {"body": {"reference": "Patient/ann"}},
            "* */emergency-access": {"body": named | EMERGENCY},
            "* /api/v1/*/search": {"body": {"text": "a", "offset": 0}},
            "* /api/v1/questionnaires": {"body": sheet},
            "POST /cds-services/*": {"body": {"hook": "patient-view", "context": view, "prefetch": {"patient": {}}}},
            "* /api/v1/patients/erase": {"body": named | {"value": self.spare.record_number}},
            "* /api/v1/tumour-type": {"body": named | {"model": "risk"}},
            "POST /api/v1/[ap][na]*": {"body": named},
        }

    def edge_requests(self):
        batch = Batch(records=[Record("s1", "", "spare", [Fact("weight", "2020", 70.0)])])
        genome = msgspec.msgpack.encode(upload_of(cohort(1).genomes, [self.pseudonym]))
        table("north", 5).write_parquet(parquet := io.BytesIO())
        load(self.site.edge, STUDY, table("north", 200))
        rows.refresh(self.site.edge, "admin", STUDY)
        known = {"pseudonym": self.pseudonym, "decision": self.decision, "run": self.reviewed, "verdict": "approve"}
        return known | {"name": "quality-of-life", "version": "1"}, {
            "* /api/v1/facts": {"body": msgspec.msgpack.encode(batch)},
            "* /api/v1/facts/counts": {"body": {"patients": {self.pseudonym: ["weight"]}}},
            "POST /api/v1/site/stores/*/training": {"name": "relapse"},
            "POST /api/v1/site/stores/*": {"name": "relapse", "body": {"learner": "linear", "replace": False}},
            "DELETE *": {"pseudonym": "spare", "name": "relapse"},
            "* /api/v1/genomes*": {"body": genome},
            "* /api/v1/tables/*": {"name": "relapse", "body": parquet.getvalue()},
            "* /api/v1/audit/search": {"body": {"text": "a", "offset": 0}},
            "* /api/v1/patients/search": {"body": {"patients": [self.pseudonym], "offset": 0, "limit": 5}},
            "* /api/v1/encrypted-predictions": {"body": {"model": "risk", "values": [0, 0, 0, 0, 0.5]}},
            "* */decisions": {"body": self.accepted | {"intervention": "exercise"}},
            "* */emergency-access": {"other": self.pseudonym, "body": EMERGENCY},
            "* */within-care": {"body": {"patients": [self.pseudonym]}},
            "* */outcome": {"body": {"outcome": "started"}},
            "* */follow-up": {"body": {"progress": "to-contact", "answers": "", "days": 7}},
            "* /api/v1/user/sign-in": {"body": {"idle_seconds": 60}},
            "* */tokens/withdraw": {"body": {"holder": "nobody"}},
            "* */recovery/hold/lifting": {"body": {"replayed": True}},
            "* */recovery/withdrawals": {"body": {"time": "2020-03-05T08:00:00Z", "holder": "nobody"}},
            "* */recovery/patients": {"body": {"among": [self.pseudonym]}},
            "* */site/features": {"query": {"study": "quality-of-life"}},
            "* */mine": {"body": {"mine": True}},
            "* */tumour-type": {"body": {"model": "risk"}},
            "* */what-if": {"body": {"interventions": ["exercise"]}},
        }

    def cloud_requests(self):
        edge, owner = self.site.edge, Owner(Shape(2, (False,)))
        client = he.Client(EncryptedModel.from_cloud(edge, "risk").circuit_for(1).spec)
        keys = KeyUpload(evaluation_keys=client.evaluation_keys(), model="risk", version=2, batch=1).SerializeToString()
        keys_id, request = json.loads(serving.send(edge, "POST", "/api/v1/keys", keys))["id"], client.encrypt([[0] * 5])
        job = json.loads(serving.send(edge, "POST", f"/api/v1/keys/{keys_id}/jobs", request))["id"]
        while work_once(self.cloud):
            pass
        (examples, step), public = problem(owner.shape, 5), edge.uplink.public_keys("riverside")
        enrolment = Enrolment(secret=trust.invitation_from_text(self.invitation).secret, keys=public)
        rotation = trust.sign(edge.uplink.keys.signer, "rotation", public.SerializeToString())
        submitted = {
            "study": STUDY_TEXT.replace("name: relapse", "name: other"),
            "sites": ["north", "south", "riverside"],
        }
        own = own_circuit(serving.linear(), 1, registered=("", 0))
        weights = own.upload(he.Client(own.spec)).SerializeToString()
        known = {"name": "risk", "version": 2, "batch": 1, "run": self.run, "keys_id": keys_id, "job_id": job}
        return known | {"store": owner.key_id, "edition": 1, "block": BLOCK, "study": "relapse"}, {
            "POST /api/v1/enrolment": {"body": enrolment.SerializeToString()},
            "PUT /api/v1/enrolment": {"body": rotation.SerializeToString()},
            "PUT /api/v1/anchor": {"body": bytes(108)},
            "GET /api/v1/news": {"query": {"after": 1}},
            "POST /api/v1/keys": {"body": keys},
            "POST /api/v1/keys/*": {"body": request},
            "POST /api/v1/hosted/*": {"name": "other-risk", "body": serving.linear().to_bytes()},
            "PUT /api/v1/hosted/*": {"body": {"patients": 10**6, "site": "riverside"}},
            "POST /api/v1/runs": {"body": submitted | {"options": {"round_seconds": 60}}},
            "* */decision": {"body": acceptance(edge, self.run).SerializeToString()},
            "* */exchange": {"body": Turn(step=1, protocol=PROTOCOL).SerializeToString()},
            "POST /api/v1/stores": {"body": owner.evaluation_keys()},
            "PUT */editions/*": {"body": {"ids": [BLOCK]}},
            "PUT */blocks/*": {"body": owner.encrypt_block(examples)},
            "POST */editions/*": {"body": owner.request(step)},
            "POST /api/v1/stores/*": {"body": msgspec.json.encode(Registration(b"sealed", weights))},
            "* */cancellation": {},
            "POST /api/v1/offers": {"body": RunRequest(study="relapse").SerializeToString()},
            "* */rollback": {},
            "DELETE *": {},
        }
