"""Nobody spends more than the admin has allowed, or among keys that the admin has not seen."""

import dp_accounting
import pytest
from sqlalchemy import update

from careveil.errors import ConflictError, InputError
from careveil.learners.plans import plan_for
from careveil_cloud.runs import submission
from careveil_edge.ledger import Limit, spending_of
from careveil_edge.runs import cohort, news
from careveil_edge.runs.review import review
from careveil_edge.schema import approvals, peers
from careveil_edge.studies import allowance, approval, offers
from careveil_edge.studies.policy import change_policy
from tests.support.consortium import EXACT, PRIVATE, charges, read, study_with


@pytest.fixture
def east(consortium):
    return consortium.hospitals(3, working=False, approve_epsilon=0, study_runs=1, total_epsilon=None)[0]


@pytest.fixture
def offer(consortium, east):
    def make(study=PRIVATE):
        run = submission.submit(consortium.cloud, study, "researcher")
        news.sync_offers(east)
        return read(east, offers.find, run)

    return make


@pytest.fixture
def end(consortium, east):
    def finish(offered, *, charged=True):
        if charged:
            cohort.freeze(east, offered, cohort.read_cohort(east, plan_for(offered.study), offered.run))
        submission.cancel(consortium.cloud, offered.run, "researcher")
        news.sync_offers(east)

    return finish


@pytest.mark.parametrize("study", [PRIVATE, EXACT], ids=["private", "exact"])
def test_an_approval_covers_one_run(east, offer, end, study):
    approval.approve(east, (first := offer(study)).run, "alice")
    end(first)

    second = offer(study)

    assert (second.decision, second.reason) == ("waiting", "the allowance that alice gave this study is used up")


def test_the_admin_raises_an_allowance_and_sees_what_it_can_cost(east, offer, end):
    approval.approve(east, (first := offer()).run, "alice")
    end(first)
    with pytest.raises(InputError, match="1 to 1,000 runs"):
        approval.approve(east, first.run, "bob", runs=0)
    approval.approve(east, (second := offer()).run, "bob", runs=2)
    end(second)
    third = offer()
    assert third.decided_by == "bob"
    end(third)

    assert offer().decision == "waiting"
    [shown] = read(east, allowance.allowances)
    event = dp_accounting.GaussianDpEvent(dp_accounting.get_sigma_gaussian(3, 1e-6))
    expected = dp_accounting.rdp.RdpAccountant().compose(event, 3).get_epsilon(1e-5)
    assert (shown.runs, shown.used, shown.epsilon) == (3, 3, pytest.approx(expected, abs=0.03))
    assert read(east, spending_of, "east-0", Limit()).epsilon == pytest.approx(shown.epsilon)

    # As an earlier release stored it.
    with east.database.write() as connection:
        connection.execute(update(approvals).values(cost=None))
    assert read(east, allowance.allowances) == [shown]


def test_a_run_that_ends_uncharged_leaves_its_place_and_is_never_charged_later(east, offer, end):
    approval.approve(east, (first := offer()).run, "alice")
    end(first, charged=False)

    assert offer().decision == "accepted"
    with pytest.raises(ConflictError, match="before it was charged"):
        end(first)
    assert charges(east) == []


def test_editing_a_study_does_not_renew_the_policys_allowance_for_it(east, offer, end):
    change_policy(east, "admin", approve_epsilon=3)
    first = offer()
    assert first.decided_by == "policy"
    end(first)

    edited = offer(study_with(learner={"rounds": 5}))

    assert (edited.decision, edited.reason) == ("waiting", "the policy's allowance for this study is used up")
    change_policy(east, "admin", study_runs=2)
    news.sync_offers(east)
    assert read(east, offers.find, edited.run).decision == "accepted"


@pytest.mark.neural
def test_a_run_of_much_work_waits_for_the_admin(east, offer):
    change_policy(east, "admin", approve_epsilon=3)
    large = offer(study_with(learner={"name": "mlp", "rounds": 50, "network": {"hidden": [512, 512], "steps": 100}}))

    # 5,000 steps, and (2 + 512 + 1) x 512 weights.
    assert (large.decision, large.reason) == (
        "waiting",
        "its work of 1,318 million is more than the policy's 1,000 million",
    )
    assert offer(study_with("usual")).decided_by == "policy"


def test_new_names_do_not_renew_the_policys_total_even_before_any_is_charged(east, offer):
    change_policy(east, "admin", approve_epsilon=3)

    offered = [offer(study_with(name)) for name in "abcd"]

    assert [each.decision for each in offered] == ["accepted"] * 3 + ["waiting"]
    assert offered[-1].reason == "it would exceed the policy's total allowance of epsilon 6"


def test_the_policy_waits_for_the_admin_to_see_each_key(east, offer):
    change_policy(east, "admin", approve_epsilon=3)
    with east.database.write() as connection:
        connection.execute(update(peers).values(admin=None))

    offered = offer()

    assert (offered.decision, offered.reason) == ("waiting", "the admin has not seen the key of north, south")
    approval.trust_key(east, "north", offered.fingerprints("east")["north"], "alice")
    assert review(east, offered, "alice").unseen_keys == ["south"]
    approval.approve(east, offered.run, "alice")
    assert offer(study_with("another")).decided_by == "policy"
