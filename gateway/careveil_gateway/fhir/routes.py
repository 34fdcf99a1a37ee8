"""The FHIR API. It takes data and gives predictions; what was sent cannot be read back, as it is not kept."""

import io

from apiflask import APIBlueprint
from flask import Response, request

from careveil.roles import Role
from careveil.service.access import requires
from careveil_gateway.fhir import reader, writes
from careveil_gateway.fhir.documents import Document
from careveil_gateway.fhir.outcomes import answer, outcome, reject_issues
from careveil_gateway.intake.formats import all_of
from careveil_gateway.intake.pipeline import RejectedError

blueprint = APIBlueprint("fhir", __name__, url_prefix="/fhir")


@blueprint.post("", strict_slashes=False)
@requires(Role.RECORD_SYSTEM)
def take() -> Response:
    """Store a bundle of any type, a resource, an array of resources or NDJSON. It is on disk when the answer comes."""
    if "ndjson" not in request.mimetype:
        return writes.answer_to(reader.read_one(writes.body(), writes.source()))
    return writes.answer_to(Document(all_of(reader.read(io.BytesIO(writes.body()), writes.source()))))


@blueprint.errorhandler(RejectedError)
def list_rejects(error: RejectedError) -> Response:
    return answer(outcome(reject_issues(error.rejects)), 400)
