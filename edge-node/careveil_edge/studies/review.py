"""What an admin sees before approving. It describes the site's own patients, so it never leaves the site."""

from dataclasses import dataclass

import numpy as np

from careveil.features import columns
from careveil.federation import plan_for
from careveil.study import Feature, Study, Target
from careveil_edge.ledger.charges import affordable
from careveil_edge.service import Edge
from careveil_edge.studies.approval import changed_keys
from careveil_edge.studies.offers import Offered
from careveil_edge.studies.policy import read_policy
from careveil_edge.training.cohort import read_cohort


@dataclass(frozen=True)
class Review:
    run: str
    study: Study
    submitted_by: str
    guarantee: str
    epsilon: float | None
    epsilon_at_two_sites: float | None
    rounds: int
    least_sites: int
    fingerprints: dict[str, str]
    """Of the other sites' keys."""
    changed_keys: list[str]
    eligible: int
    """Patients in the cohort, with a known target, who have not opted out."""
    exhausted: int
    """Those of them whom this run would take past the ledger's limit, and so leaves out."""
    missing: dict[str, float]
    """For each feature, the share of the eligible rows that lack it."""
    warnings: list[str]


def described(name: str, variable: Feature | Target) -> tuple[str, str]:
    """Where a variable comes from, and the values that it takes."""
    values = " to ".join(f"{end:g}" for end in variable.range or ()) or ", ".join(map(str, variable.categories or ()))
    return variable.concept or variable.column or name, values or "yes or no"


def review(edge: Edge, offered: Offered, user: str) -> Review:
    plan = plan_for(offered.study)
    cohort = read_cohort(edge, plan, offered.run)
    fingerprints = offered.fingerprints(without=edge.uplink.membership.site)
    with edge.database.read() as connection:
        able = affordable(connection, plan, cohort.patients, read_policy(connection).limit)
        changed = changed_keys(connection, fingerprints)
    edge.audit_now(user, "run.review", run=offered.run, eligible=len(cohort.patients))
    lacking = np.isnan(cohort.matrix.x)
    shares = lacking.mean(axis=0) if len(lacking) else np.ones(lacking.shape[1])
    return Review(
        run=offered.run,
        study=plan.study,
        submitted_by=offered.offer.submitted_by,
        guarantee=plan.guarantee,
        epsilon=plan.epsilon,
        epsilon_at_two_sites=plan.epsilon_at_two_sites,
        rounds=len(plan.rounds),
        least_sites=plan.least_sites,
        fingerprints=fingerprints,
        changed_keys=changed,
        eligible=len(cohort.patients),
        exhausted=len(cohort.patients) - len(able),
        missing={column.feature: float(share) for column, share in zip(columns(plan.study), shares, strict=True)},
        warnings=cohort.warnings,
    )
