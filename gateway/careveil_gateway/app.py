"""The gateway as it is served: its routes, its gauges and its OpenAPI document."""

from collections.abc import Iterable
from functools import partial

from apiflask import APIFlask
from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from prometheus_client import Metric
from sqlalchemy import Connection

from careveil.service.failures import Failure
from careveil.service.openapi import BYTES, Raw, complete
from careveil_gateway.api.fhir.outcomes import JSON, XML, answer, failure_outcome
from careveil_gateway.intake.assembly import open_assembly
from careveil_gateway.service import Gateway

_FHIR = JSON, XML
_RESOURCES = Raw(takes=_FHIR, gives=_FHIR, fails_with=_FHIR)
_ANSWER = Raw(gives=_FHIR, fails_with=_FHIR)

_RAW_ROUTES = {
    "fhir.create": Raw(takes=_FHIR, gives=_FHIR, statuses=[200, 201], fails_with=_FHIR),
    "fhir.delete": Raw(statuses=[204], fails_with=_FHIR),
    "fhir.delete_match": _ANSWER,
    "fhir.metadata": _ANSWER,
    "fhir.search": _ANSWER,
    "fhir.take": Raw(takes=[*_FHIR, "application/fhir+ndjson"], gives=_FHIR, fails_with=_FHIR),
    "fhir.update": _RESOURCES,
    "fhir.update_match": Raw(takes=_FHIR, gives=_FHIR, statuses=[200, 201], fails_with=_FHIR),
    "fhir.validate": _RESOURCES,
    "intake.take": Raw(takes=[BYTES]),
}
"""The routes whose bodies are not declared JSON."""


class GatewayApp(Gateway):
    def blueprints(self) -> list[Blueprint]:
        # Loaded only by the process that serves them.
        from careveil_gateway.admin import routes as admin
        from careveil_gateway.api import cds_hooks, identities, intake, paper, patients, tumour, write_back
        from careveil_gateway.api.fhir import routes as fhir

        return [
            each.blueprint for each in (cds_hooks, fhir, identities, intake, admin, paper, patients, tumour, write_back)
        ]

    def gauges(self, connection: Connection) -> Iterable[Metric]:
        from careveil_gateway.admin.gauges import measure

        return measure(self, connection)

    def configure(self, app: APIFlask) -> None:
        app.spec_processor(partial(complete, app, _RAW_ROUTES))

    def check_ready(self) -> None:
        _ = self.signer
        with self.database.read() as connection:
            open_assembly(self, connection)

    def answer_failure(self, failure: Failure) -> ResponseReturnValue:
        if request.path.startswith("/fhir"):
            return answer(failure_outcome(failure), failure.status, failure.headers)
        return super().answer_failure(failure)
