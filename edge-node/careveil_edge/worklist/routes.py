from apiflask import APIBlueprint

from careveil.clinical.worklist import NewFollowUp, Ownership, Selection, Worklist
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil_edge.service import Edge
from careveil_edge.worklist import listing, marks

blueprint = APIBlueprint("worklist", __name__, url_prefix="/api/v1/patients")


@blueprint.post("/search")
@requires(Role.CLINICIAN)
@blueprint.input(Selection)
@blueprint.output(Worklist)
def list_patients(json_data: Selection) -> Worklist:
    """A page of the worklist, most pressing first."""
    edge, user = Edge.current(), current_user().name
    with edge.database.read() as connection:
        found = listing.page(connection, user, json_data, edge.now())
    edge.audit_now(user, "patients.list", [standing.patient for standing in found.patients])
    return found


@blueprint.put("/<pseudonym>/follow-up")
@requires(Role.CLINICIAN)
@blueprint.input(NewFollowUp)
@blueprint.output(NewFollowUp)
def follow_up(pseudonym: str, json_data: NewFollowUp) -> NewFollowUp:
    """Mark a patient as contacted or snoozed, for the whole team, until they answer again."""
    marks.follow_up(Edge.current(), current_user().name, pseudonym, json_data)
    return json_data


@blueprint.put("/<pseudonym>/mine")
@requires(Role.CLINICIAN)
@blueprint.input(Ownership)
@blueprint.output(Ownership)
def set_mine(pseudonym: str, json_data: Ownership) -> Ownership:
    """Add a patient to the caller's own, or take them out. It narrows the list, and limits nobody's access."""
    marks.set_mine(Edge.current(), current_user().name, pseudonym, mine=json_data.mine)
    return json_data
