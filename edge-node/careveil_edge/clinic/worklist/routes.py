"""The worklist, and a clinician's follow-up of a patient."""

from apiflask import APIBlueprint

from careveil.contracts.oversight import Notices
from careveil.contracts.worklist import AlertHistory, NewFollowUp, Ownership, Selection, Worklist
from careveil.roles import OVERSEERS, Role
from careveil.service.access import current_user, requires
from careveil_edge.alerts import notices
from careveil_edge.clinic.worklist import listing, marks
from careveil_edge.predictions.scoring import Scorer
from careveil_edge.records import care_teams, patients
from careveil_edge.schema import assessments
from careveil_edge.service import Edge

blueprint = APIBlueprint("worklist", __name__, url_prefix="/api/v1")


@blueprint.post("/patients/search")
@requires(Role.CLINICIAN)
@blueprint.input(Selection)
@blueprint.output(Worklist)
def list_patients(json_data: Selection) -> Worklist:
    """A page of the worklist, most pressing first."""
    edge, user = Edge.current(), current_user().name
    limits = care_teams.limits(edge, assessments.c.patient)
    with edge.database.read() as connection:
        found = listing.page(connection, user, json_data, marks.rule_of(edge.part(Scorer).rules), edge.now(), *limits)
    edge.audit_now(user, "patients.list", sorted(it.patient for it in found.patients))  # Ranks are clinical.
    return found


@blueprint.put("/patients/<pseudonym>/follow-up")
@requires(Role.CLINICIAN)
@blueprint.input(NewFollowUp)
@blueprint.output(NewFollowUp)
def follow_up(pseudonym: str, json_data: NewFollowUp) -> NewFollowUp:
    """Record a contact, which closes the patient's alerts, or a snooze. The answer has the digest that undoes it."""
    digest = marks.follow_up(Edge.current(), current_user().name, pseudonym, json_data)
    return json_data.model_copy(update={"answers": digest})


@blueprint.get("/patients/<pseudonym>/alerts")
@requires(Role.CLINICIAN)
@blueprint.output(AlertHistory)
def history(pseudonym: str) -> AlertHistory:
    """All of a patient's alerts, contacts and snoozes, and the rule in force."""
    edge = Edge.current()
    with edge.database.read() as connection:
        patient = patients.find(connection, pseudonym)
        found = marks.history(edge, connection, patient)
    edge.audit_now(current_user().name, "alerts.read", [patient])
    return found


@blueprint.get("/site/red-flags")
@requires(*OVERSEERS)
@blueprint.output(Notices)
def red_flags() -> Notices:
    """By which channels the site tells of a red flag, and which of them fail."""
    edge = Edge.current()
    with edge.database.read() as connection:
        return notices.state(edge, connection)


@blueprint.put("/patients/<pseudonym>/mine")
@requires(Role.CLINICIAN)
@blueprint.input(Ownership)
@blueprint.output(Ownership)
def set_mine(pseudonym: str, json_data: Ownership) -> Ownership:
    """Add a patient to the caller's own, or take them out. It narrows the list, and limits nobody's access."""
    marks.set_mine(Edge.current(), current_user().name, pseudonym, mine=json_data.mine)
    return json_data
