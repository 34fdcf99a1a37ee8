"""The sources, import rejects and the audit log, for the admin and the privacy officer."""

from apiflask import APIBlueprint

from careveil.contracts.data_quality import CodeMapping, SourceName, SourceQuality, SourceStates
from careveil.contracts.oversight import Paging, PatientPseudonyms, Rejects
from careveil.roles import OVERSEERS, Role
from careveil.service import audit_routes
from careveil.service.access import current_user, requires
from careveil_gateway.admin import data_quality
from careveil_gateway.api.patients import Named
from careveil_gateway.intake import tally
from careveil_gateway.patients.rights import pseudonyms_in_logs
from careveil_gateway.pull.pulling import ask_for_everything
from careveil_gateway.pull.watching import states_of_sources
from careveil_gateway.service import Gateway

blueprint = APIBlueprint("oversight", __name__, url_prefix="/api/v1")
blueprint.register_blueprint(audit_routes.blueprint)


@blueprint.get("/rejects")
@requires(*OVERSEERS)
@blueprint.input(Paging, location="query")
@blueprint.output(Rejects)
def list_rejects(query_data: Paging) -> Rejects:
    """The records that could not be used, newest first."""
    with Gateway.current().database.read() as connection:
        return tally.page(connection, query_data.offset)


@blueprint.get("/sources")
@requires(*OVERSEERS)
@blueprint.output(SourceStates)
def list_sources() -> SourceStates:
    """When each source last sent, whether it has fallen silent, and how its pulls go."""
    gateway = Gateway.current()
    with gateway.database.read() as connection:
        return SourceStates(sources=states_of_sources(gateway, connection))


@blueprint.get("/sources/quality")
@requires(*OVERSEERS)
@blueprint.input(SourceName, location="query")
@blueprint.output(SourceQuality)
def source_quality(query_data: SourceName) -> SourceQuality:
    """What the site still holds of a source and what was ever dropped, by number of patients."""
    return data_quality.quality_of(Gateway.current(), current_user().name, query_data.source)


@blueprint.post("/sources/mappings")
@requires(Role.SITE_ADMIN)
@blueprint.input(CodeMapping)
@blueprint.output(CodeMapping)
def map_code(json_data: CodeMapping) -> CodeMapping:
    """Add a dropped code to the site's mapping file. It counts for records that arrive from now on."""
    data_quality.map_code(Gateway.current(), current_user().name, json_data)
    return json_data


@blueprint.post("/sources/pulls")
@requires(Role.SITE_ADMIN)
@blueprint.input(SourceName)
@blueprint.output(SourceName)
def pull_again(json_data: SourceName) -> SourceName:
    """Have the gateway pull all of a source again."""
    ask_for_everything(Gateway.current(), json_data.source, current_user().name)
    return json_data


@blueprint.post("/patients/pseudonyms")
@requires(Role.PRIVACY_OFFICER)
@blueprint.input(Named)
@blueprint.output(PatientPseudonyms)
def pseudonyms(json_data: Named) -> PatientPseudonyms:
    """Every pseudonym under which the audit logs can list this patient, for `/audit/search`."""
    return PatientPseudonyms(pseudonyms=pseudonyms_in_logs(Gateway.current(), current_user().name, json_data.subject))
