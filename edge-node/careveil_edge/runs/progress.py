"""Runs as the site's admin sees them."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from careveil_edge.ledger import LedgerCharge, list_charges
from careveil_edge.schema import findings, positions
from careveil_edge.studies import offers


@dataclass(frozen=True)
class SiteRun:
    run: str
    study: str
    received: datetime
    state: str
    decision: offers.Decision
    decided_by: str | None
    reason: str
    round: int | None
    """How many planned rounds the site has used, while it takes part."""
    charge: LedgerCharge | None
    warnings: list[str]
    figures: dict[str, Any] | None
    """Exact, on the site's held-out patients. Like the warnings, they never leave the site."""
    update: bool
    targets: dict[str, Any]
    """`Study.meanings`, where there are figures to read by them."""


def list_runs(connection: Connection) -> list[SiteRun]:
    """Newest first."""
    charges = {charge.run: charge for charge in list_charges(connection)}
    used: dict[str, int] = dict(connection.execute(select(*positions.c["run", "used"])).all())
    found = {row.run: row for row in connection.execute(select(findings))}
    runs = []
    for each in offers.list_offers(connection):
        charge, own = charges.get(each.run), found.get(each.run)
        warnings = _explained(json.loads(own.warnings), charge, each.offer.update) if own else []
        figures = json.loads(own.figures) if own and own.figures else None
        offered = each.run, each.name, each.received, each.state, each.decision, each.decided_by, each.reason
        targets = each.study.meanings if figures else {}
        runs.append(SiteRun(*offered, used.get(each.run), charge, warnings, figures, each.offer.update, targets))
    return runs


def _explained(warnings: list[str], charge: LedgerCharge | None, is_update: bool) -> list[str]:
    """A cohort that the ledger has emptied looks, to a learner, like one that lacks its targets."""
    if charge and charge.left_out and not charge.patients:
        return [
            f"all {charge.left_out:,} eligible patients have too little privacy budget left for this run, so this site "
            "adds nothing to the model; see `careveil site ledger`"
        ]
    if is_update and charge and charge.patients == 0:
        return [
            "the study has used every eligible patient here, so this site adds nothing to the update; rows without ids "
            "all count as used, and only `careveil site retrain --refit` takes them"
        ]
    return warnings
