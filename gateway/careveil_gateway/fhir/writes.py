"""Storing what a FHIR client sends, and answering as a FHIR server does."""

import io

from flask import Response, request

from careveil.errors import InputError
from careveil.service.access import current_user
from careveil_gateway.fhir.documents import Document, Slot
from careveil_gateway.fhir.outcomes import Resource, answer, issue, outcome, reject_issues
from careveil_gateway.fhir.references import plain
from careveil_gateway.identity.keys import assigned_id
from careveil_gateway.intake.assembly import Part
from careveil_gateway.intake.formats import read_whole, unpacked
from careveil_gateway.intake.items import Reject
from careveil_gateway.intake.pipeline import store
from careveil_gateway.intake.report import Report
from careveil_gateway.intake.sources import Source
from careveil_gateway.service import Gateway


def body() -> bytes:
    with unpacked(io.BytesIO(request.get_data()), request.max_content_length) as content:
        if not (found := read_whole(content)) or found.isspace():
            raise InputError("the request has no body; send a FHIR R4 resource as JSON or XML")
        return found


def source() -> Source:
    return Gateway.current().source(current_user().name)


def take(document: Document, *, atomic: bool) -> Part:
    part = Part(document.items, source())
    store(Gateway.current(), current_user().name, [part], atomic=atomic)
    return part


def answer_to(document: Document) -> Response:
    """A transaction or a single resource is stored wholly or not at all. Of anything else, the good records are."""
    is_single = document.bundle_type is None and bool(document.slots)
    part = take(document, atomic=is_single or document.bundle_type == "transaction")
    if document.bundle_type not in ("transaction", "batch"):
        return answer(summary(part.report))
    rejects: dict[str, list[Reject]] = {}
    for reject in part.report.rejects:
        rejects.setdefault(reject.position.partition(",")[0], []).append(reject)
    entries = [{"response": _response(slot, part, rejects.get(slot.position))} for slot in document.slots]
    bundle = {"resourceType": "Bundle", "type": f"{document.bundle_type}-response"}
    return answer(bundle | {"entry": entries} if entries else bundle)


def summary(report: Report) -> Resource:
    counts = ", ".join(f"{name}: {count}" for name, count in report.counts().items())
    return outcome([*reject_issues(report.rejects), issue("information", "informational", counts)])


def _response(slot: Slot, part: Part, rejects: list[Reject] | None) -> Resource:
    if rejects:
        return {"status": "400 Bad Request", "outcome": outcome(reject_issues(rejects))}
    method, url = (slot.request.method, slot.request.url) if slot.request else ("POST", "")
    if method == "DELETE":
        return {"status": "204 No Content"}
    if (receipt := part.receipts.get(slot.position)) is None:
        return {"status": "200 OK"}
    if method == "PUT" and "?" not in url and "/" in url:
        return {"status": "200 OK", "location": plain(url)}
    return {"status": "201 Created", "location": f"{slot.kind}/{assigned_id(receipt)}"}
