"""How much of its patients' privacy the site spends without asking its admin again.

An allowance counts the most runs that any patient could be in. So no patient can spend more than it says, and whether a
run must wait, which the cloud sees, follows from no patient's data. An update takes only patients who were in no
earlier run of its study, so it counts only if it is the first.
"""

import numpy as np
from sqlalchemy import Connection, select

from careveil.arrays import Floats
from careveil.contracts.oversight import Allowance
from careveil.privacy.accounting import ORDERS, epsilon_of
from careveil.study import Study
from careveil.wire.protocol import OPEN
from careveil_edge.schema import approvals, charges
from careveil_edge.schema import offers as offer_table
from careveil_edge.studies import offers
from careveil_edge.studies.offers import Offered
from careveil_edge.studies.policy import POLICY, Policy, read_policy

_COUNTS = offer_table.c.run.in_(select(charges.c.run)) | (
    (offer_table.c.decision == "accepted") & offer_table.c.state.in_(OPEN)
)
"""A run counts from when it is accepted, and for good once it is charged."""


def used_with(connection: Connection, offered: Offered) -> int:
    """How many runs of this very study count, this one included."""
    return _most_runs([it for it in _namesakes(connection, offered) if it.study.digest == offered.study.digest])


def beyond_policy(connection: Connection, offered: Offered, policy: Policy) -> str | None:
    """Which of the policy's allowances this private run would exceed. A study that is edited keeps its name's."""
    if _most_runs(_namesakes(connection, offered)) > policy.study_runs:
        return "the policy's allowance for this study is used up"
    if (work := offered.plan.work / 1e6) > policy.approve_work:
        return f"its work of {work:,.0f} million is more than the policy's {policy.approve_work:,g} million"
    if policy_spending(connection, policy, offered) > policy.total:
        return f"it would exceed the policy's total allowance of epsilon {policy.total:g}"
    return None


def policy_spending(connection: Connection, policy: Policy, *proposed: Offered) -> float:
    """The epsilon of the policy's runs together. A charged run that the site left may have been one of them."""
    by_policy = (offer_table.c.decided_by == POLICY) | (offer_table.c.decision == "declined")
    runs = {each.run: each for each in [*offers.list_offers(connection, _COUNTS, by_policy), *proposed]}
    private = [each for each in runs.values() if each.study.privacy.epsilon is not None]
    charged = {run: np.frombuffer(cost, "<f8") for run, cost in connection.execute(select(*charges.c["run", "cost"]))}
    costs = [_most_cost([it for it in private if it.name == name], charged) for name in {each.name for each in private}]
    return epsilon_of(np.sum(costs, axis=0), policy.limit_delta) if costs else 0.0


def allowances(connection: Connection) -> list[Allowance]:
    """Of each study that the admin has approved, the newest first."""
    granted = {row.digest: row for row in connection.execute(select(approvals).where(approvals.c.approved))}
    counted = offers.list_offers(connection, _COUNTS)
    decided = offers.list_offers(connection, _COUNTS | (offer_table.c.decision == "accepted"))
    delta, found = read_policy(connection).limit_delta, []
    for digest, offered in {each.study.digest: each for each in decided}.items():
        if row := granted.get(digest):
            cost = np.frombuffer(row.cost, "<f8") if row.cost else cost_of(offered.study, row.runs)
            epsilon = None if offered.study.privacy.epsilon is None else epsilon_of(cost, delta)
            used = _most_runs([each for each in counted if each.study.digest == digest])
            found.append(Allowance(study=offered.name, admin=row.admin, runs=row.runs, used=used, epsilon=epsilon))
    return found


def cost_of(study: Study, runs: int) -> Floats:
    """The most that an allowance of so many runs can cost a patient, whose first may be an update."""
    from careveil.learners.plans import plan_for  # Only planning needs the learners, and showing the ledger does not.
    from careveil.learners.updating import can_update

    full = plan_for(study).cost
    first = np.maximum(full, plan_for(study, update=can_update(study)).cost)
    return first + full * (runs - 1) if runs > 1 else first


def _namesakes(connection: Connection, offered: Offered) -> list[Offered]:
    """The runs that count under this one's name, and itself."""
    others = offer_table.c.study == offered.name, offer_table.c.run != offered.run
    return [offered, *offers.list_offers(connection, _COUNTS, *others)]


def _most_runs(runs: list[Offered]) -> int:
    in_order = sorted(runs, key=lambda each: each.received)
    return len(in_order[:1]) + sum(not each.offer.update for each in in_order[1:])


def _most_cost(runs: list[Offered], charged: dict[str, Floats]) -> Floats:
    """Of one study's private runs. A patient comes in at any one of them, and can then be in each later full fit."""
    later: Floats = np.zeros(len(ORDERS))
    most = later
    for each in sorted(runs, key=lambda each: each.received, reverse=True):
        if (cost := charged.get(each.run)) is None:
            cost = each.plan.cost
        most = np.maximum(most, later + cost)
        later = later if each.offer.update else later + cost
    return most
