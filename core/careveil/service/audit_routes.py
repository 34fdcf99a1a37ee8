"""Reading a service's audit log over HTTP. Each reading is itself an entry."""

from typing import Any

from apiflask import APIBlueprint

from careveil.oversight import PAGE, AuditEntry, AuditPage, AuditQuery, Verdict
from careveil.roles import OVERSEERS
from careveil.service.access import current_user, requires
from careveil.service.audit import BrokenChainError
from careveil.service.base import StoringService

blueprint = APIBlueprint("audit", __name__, url_prefix="/audit")


@blueprint.post("/search")
@requires(*OVERSEERS)
@blueprint.input(AuditQuery)
@blueprint.output(AuditPage)
def search(json_data: AuditQuery) -> AuditPage:
    """A page of entries, newest first, as they are stored. `verify` tells whether they can be trusted."""
    service: StoringService[Any] = StoringService.current()
    with service.database.read() as connection:
        found = service.audit.latest(connection, json_data.text, json_data.offset, PAGE)
    service.audit_now(current_user().name, "audit.read")
    return AuditPage(entries=[AuditEntry(**vars(entry)) for entry in found])


@blueprint.post("/verify")
@requires(*OVERSEERS)
@blueprint.output(Verdict)
def verify() -> Verdict:
    """Check the whole chain."""
    service: StoringService[Any] = StoringService.current()
    verdict = Verdict(entries=0, fault=None)
    with service.database.read() as connection:
        try:
            for entry in service.audit.entries(connection):
                verdict.entries = entry.number
        except BrokenChainError as error:
            verdict.fault = str(error)
            return verdict
    service.audit_now(current_user().name, "audit.verify", entries=verdict.entries)
    return verdict
