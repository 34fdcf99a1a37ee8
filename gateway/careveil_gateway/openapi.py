"""The gateway's routes whose bodies are not declared JSON, for its OpenAPI document."""

from careveil.service.openapi import BYTES, Raw
from careveil_gateway.fhir.outcomes import JSON, XML

_FHIR = JSON, XML
_RESOURCES = Raw(takes=_FHIR, gives=_FHIR, fails_with=_FHIR)
_ANSWER = Raw(gives=_FHIR, fails_with=_FHIR)

ROUTES = {
    "fhir.create": Raw(takes=_FHIR, gives=_FHIR, statuses=[200, 201], fails_with=_FHIR),
    "fhir.delete": Raw(statuses=[204], fails_with=_FHIR),
    "fhir.metadata": _ANSWER,
    "fhir.search": _ANSWER,
    "fhir.take": Raw(takes=[*_FHIR, "application/fhir+ndjson"], gives=_FHIR, fails_with=_FHIR),
    "fhir.update": _RESOURCES,
    "fhir.validate": _RESOURCES,
    "intake.take": Raw(takes=[BYTES]),
}
