"""The edge node as it is served and restored: its routes, its gauges, and what follows a restore.

Each feature is imported where it is needed, so that a command loads only what it uses.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from careveil.contracts.sign_ins import SIGN_IN_TOKEN
from careveil.service.openapi import Raw, complete
from careveil.service.sign_ins import SignIns
from careveil.service.tokens import User
from careveil_edge.cloud_client import hold
from careveil_edge.cloud_client.client import NotJoinedError
from careveil_edge.service import Edge

if TYPE_CHECKING:
    from apiflask import APIFlask
    from flask import Blueprint
    from prometheus_client import Metric

_MESSAGE_PACK = Raw(takes=["application/msgpack"])
_RAW_ROUTES = {
    "tables.import_table": Raw(takes=["application/vnd.apache.parquet"]),
    "records.store_facts": _MESSAGE_PACK,
    "tumour.ask_about_new_genome": _MESSAGE_PACK,
    "tumour.store_genomes": _MESSAGE_PACK,
}
"""The routes whose bodies are not declared JSON."""


class EdgeApp(Edge):
    def blueprints(self) -> list["Blueprint"]:
        from careveil_edge.admin import coverage, oversight, recovery, rights, users
        from careveil_edge.clinic import population
        from careveil_edge.clinic.advice import routes as advice
        from careveil_edge.clinic.worklist import routes as worklist
        from careveil_edge.predictions import encrypted_routes
        from careveil_edge.predictions import routes as predictions
        from careveil_edge.predictions.ensembles import reports
        from careveil_edge.records import care_teams, table_routes
        from careveil_edge.records import routes as records
        from careveil_edge.stores import routes as stores
        from careveil_edge.tumour import routes as tumour

        clinical = records, table_routes, predictions, encrypted_routes, reports, advice, population, worklist, tumour
        return [
            each.blueprint for each in (*clinical, care_teams, stores, coverage, oversight, recovery, rights, users)
        ]

    def gauges(self, connection: Connection) -> Iterable["Metric"]:
        from careveil_edge.admin.gauges import measure

        return measure(self, connection)

    def configure(self, app: "APIFlask") -> None:
        app.spec_processor(partial(complete, app, _RAW_ROUTES))

    def create_app(self) -> "APIFlask":
        from careveil_edge.records.care_teams import check_path

        app = super().create_app()
        app.before_request(check_path)
        return app

    def identify(self, token: str) -> User:
        return self.part(SignIns).identify(token) if SIGN_IN_TOKEN.fullmatch(token) else super().identify(token)

    def check_ready(self) -> None:
        """Also raises if the site's issues.yaml or concepts.yaml is wrong."""
        from careveil_edge.predictions.scoring import Scorer

        super().check_ready()
        self.part(Scorer)

    def anchor_fault(self) -> str | None:
        from careveil_edge.runs import anchor

        try:
            return anchor.check(self)
        except NotJoinedError:
            return None

    def after_restore(self, connection: Connection, backup: datetime | None = None) -> None:
        from careveil_edge.records import store_changes
        from careveil_edge.runs.news import leave_open_runs

        hold.impose(connection, backup)
        leave_open_runs(connection)
        store_changes.after_restore(connection)
        self.token_register.withdraw_people(connection)


class EdgeForConsents(Edge):
    """Within a command's own process: the routes that an opt-out takes, which need no model and none of the rules."""

    def blueprints(self) -> list["Blueprint"]:
        from careveil_edge.admin import recovery
        from careveil_edge.records import routes as records

        return [records.blueprint, recovery.blueprint]
