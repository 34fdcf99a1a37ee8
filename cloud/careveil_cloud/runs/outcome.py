"""What a finished run leaves: its results, and a signed model with its provenance."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from sqlalchemy import update

from careveil.federation import Coordinator
from careveil_cloud.changes import Change
from careveil_cloud.registry import models
from careveil_cloud.runs.state import Run, report
from careveil_cloud.runs.tables import runs
from careveil_cloud.service import Cloud


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]
    provenance: dict[str, Any]
    model_file: bytes


def of(run: Run, coordinator: Coordinator) -> Outcome:
    plan, results = run.plan, coordinator.results()
    provenance = {
        "source": "federated",
        "run": run.id,
        "study": plan.study.name,
        "study_digest": plan.digest,
        "sites": [site for site, member in run.members.items() if member.answered or site in run.awaited],
        "rounds": coordinator.number - 1,
        "epsilon": plan.epsilon,
        "delta": plan.study.privacy.delta if plan.private else None,
        "aggregation": plan.study.privacy.aggregation,
        "started_from": run.base_version,
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "careveil": version("careveil"),
        "results": results,
    }
    return Outcome(results, provenance, coordinator.model().with_provenance(**provenance).to_bytes())


def register(cloud: Cloud, change: Change, run: Run, outcome: Outcome) -> None:
    connection, name, user = change.connection, run.plan.study.name, f"run:{run.id}"
    current = next((each for each in models.list_versions(connection, name) if each.is_current), None)
    added = models.add(cloud, change, name, outcome.model_file, user=user, provenance=outcome.provenance)
    models.ask_for_surrogates(cloud, change, name, added)
    connection.execute(update(runs).where(runs.c.id == run.id).values(model_version=added))
    if not run.options.promote:
        use = "waits for `careveil cloud promote`"
    elif current is not None and _has_shrunk(outcome.provenance, current.provenance):
        # Sites whose patients have no budget left still answer, with noise, and the cloud is not told.
        use = "is not promoted, as it rests on under half the patients of the current one; their budgets may be spent"
    else:
        models.promote(cloud, change, name, added, user=user)
        use = "is now in use"
    report(connection, run.id, f"finished: version {added} of {name} {use}")


def _has_shrunk(*provenances: dict[str, Any]) -> bool:
    """Only private runs count patients, and only they can run out of them."""
    new, current = (each.get("results", {}).get("statistics", {}).get("patients") for each in provenances)
    return new is not None and current is not None and bool(new < current / 2)
