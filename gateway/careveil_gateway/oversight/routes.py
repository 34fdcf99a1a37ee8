from apiflask import APIBlueprint

from careveil.oversight import Paging, Rejects
from careveil.roles import OVERSEERS
from careveil.service import audit_routes
from careveil.service.access import requires
from careveil_gateway.oversight import rejects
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
        return rejects.page(connection, query_data.offset)
