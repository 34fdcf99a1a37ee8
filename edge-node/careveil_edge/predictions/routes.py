"""Reading about patients. An answer is sent only after the audit log has recorded who asked about whom."""

from collections.abc import Collection

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from careveil.clinical.reports import Concern, Forecasts, PatientList, Timeline
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil_edge.predictions import stored
from careveil_edge.predictions.timeline import timeline_of
from careveil_edge.records import patients
from careveil_edge.service import Edge

blueprint = APIBlueprint("predictions", __name__, url_prefix="/api/v1/patients")


class Selection(BaseModel):
    concern: Concern | None = None
    overdue: bool = False
    patients: list[str] | None = Field(default=None, max_length=1000, description="Only these pseudonyms")
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=25, ge=1, le=200)


@blueprint.post("/search")
@requires(Role.CLINICIAN)
@blueprint.input(Selection)
@blueprint.output(PatientList)
def list_patients(json_data: Selection) -> PatientList:
    """A page of the patient list, most pressing first."""
    with Edge.current().database.read() as connection:
        among = None if json_data.patients is None else set(patients.survivors(connection, json_data.patients).values())
        found = stored.page(connection, among=among, **json_data.model_dump(exclude={"patients"}))
    _audit("patients.list", [standing.patient for standing in found.patients])
    return found


@blueprint.get("/<pseudonym>/predictions")
@requires(Role.CLINICIAN, Role.GATEWAY)
@blueprint.output(Forecasts)
def predictions(pseudonym: str) -> Forecasts:
    """What each of the site's models says about one patient, given every fact stored so far."""
    edge = Edge.current()
    with edge.database.read() as connection:
        patient = patients.find(connection, pseudonym)
        assessment = edge.scorer.current(connection, patient)
    _audit("predictions.read", [patient])
    return Forecasts(patient=patient, as_of=assessment.standing.as_of, forecasts=assessment.forecasts)


@blueprint.get("/<pseudonym>/timeline")
@requires(Role.CLINICIAN)
@blueprint.output(Timeline)
def timeline(pseudonym: str) -> Timeline:
    """One patient's scores, treatments, results and predictions."""
    edge = Edge.current()
    with edge.database.read() as connection:
        found = timeline_of(edge.scorer, connection, patients.find(connection, pseudonym))
    _audit("timeline.read", [found.standing.patient])
    return found


def _audit(action: str, pseudonyms: Collection[str]) -> None:
    edge = Edge.current()
    with edge.database.write() as connection:
        edge.audit.record(connection, current_user().name, action, pseudonyms)
