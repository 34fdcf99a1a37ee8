"""A site keeps a model whose successor is clearly worse, and sees drift, and the cloud learns of neither."""

import json
from dataclasses import replace

import polars as pl
import pytest

from careveil.errors import ConflictError
from careveil.learners.plans import plan_for
from careveil.model import Affine
from careveil_cloud.registry.models import roll_back
from careveil_edge import ledger, models, worker
from careveil_edge.job_queue import Lane
from careveil_edge.model_list import health
from testbed.clinic import Clinic, fatigue_model
from tests.support.consortium import catch_up, held, load, read, simulated, study_with, table
from tests.support.gateway import careveil

STUDY = study_with(learner={"holdout": 0.3})


@pytest.fixture(scope="module")
def good():
    return simulated(STUDY, [table(name, 1000) for name in "abc"]).with_provenance(run="first")


def times(model, factor, **provenance):
    (line,) = model.layers
    return replace(model, layers=(Affine(line.weights * factor, line.bias),)).with_provenance(**provenance)


@pytest.fixture
def east(consortium, good):
    (edge,) = consortium.hospitals(1, STUDY, working=False)
    load(edge, STUDY, rows := table("east", 600))
    with edge.database.write() as connection:
        ledger.charge(connection, "first", plan_for(STUDY), rows["id"].to_list(), ledger.Limit())
    release(consortium, good, edge)
    return edge


def release(consortium, model, *edges):
    consortium.register(model, "relapse")
    for edge in edges:
        catch_up(edge)


def checked(edge):
    while worker.work_once(edge, Lane.MONITORING):
        pass
    (found,) = read(edge, health)
    return found


def test_a_clearly_worse_version_is_passed_over_unnoticed_until_the_admin_adopts_it(consortium, east, good):
    empty = consortium.site("empty")
    catch_up(empty)
    consortium.calls.clear()

    release(consortium, times(good, -1), east, empty, east, empty)

    assert (held(east), held(empty)) == ({"relapse": 1}, {"relapse": 2})
    assert [it.route for it in consortium.calls if it.site == "east"] == [
        it.route for it in consortium.calls if it.site == "empty"
    ]
    assert "version 2 is clearly worse" in careveil("site", "models", east.directory).stdout
    with pytest.raises(ConflictError, match="not one that this site has passed over"):
        models.adopt(east, "relapse", 3, "admin")
    careveil("site", "adopt", east.directory, "relapse", 2)
    catch_up(east)
    assert held(east) == {"relapse": 2}
    assert "than by this site's average" in checked(east).accuracy_drift[0]


def test_a_version_that_is_about_as_good_is_used_and_so_is_any_rollback(consortium, east, good):
    release(consortium, times(good, -1), east)
    release(consortium, times(good, 0.95), east)
    assert (held(east), checked(east).passed_over) == ({"relapse": 3}, None)

    with consortium.cloud.changes.write() as change:
        roll_back(consortium.cloud, change, "relapse", user="researcher")
    catch_up(east)
    assert held(east) == {"relapse": 2}


def test_drift_in_new_patients_shows_after_an_import_and_through_updates_until_a_refit(consortium, east, good):
    def findings():
        found = checked(east)
        return [*found.accuracy_drift, *found.input_drift]

    assert findings() == []
    load(east, STUDY, pl.concat([table("east", 600), table("alike", 100)]))
    assert findings() == []

    odd = table("odd", 100).with_columns(pl.col("age") + 10, relapse=1 - pl.col("relapse"))
    load(east, STUDY, pl.concat([table("east", 600), odd]))
    drifted = ["relapse is predicted less accurately than it was", "age is higher than it was"]
    assert findings() == drifted
    (listed,) = json.loads(careveil("site", "models", east.directory, "--json").stdout)
    assert listed["health"]["input_drift"] == drifted[1:]

    release(consortium, times(good, 1, results={"update": {}}), east)
    assert findings() == drifted
    with east.database.write() as connection:
        ledger.charge(connection, "refit", plan_for(STUDY), odd["id"].to_list(), ledger.Limit())
    release(consortium, times(good, 1, run="refit"), east)
    assert findings() == []


def test_a_change_in_recorded_facts_shows_before_any_outcome_is_known(consortium):
    clinic = Clinic(edge := consortium.site("clinic"))
    for number in range(24):
        clinic.admit(f"p{number}", 20 + number, weight=60.0 + number)
    consortium.register(fatigue_model().with_provenance(run="first"), "fatigue")
    catch_up(edge)
    assert (checked(edge).input_drift, checked(edge).accuracy_drift) == ([], None)

    for number in range(24):
        clinic.tell(f"p{number}", "weight", 95.0 + number, ago=1)
    with edge.database.write() as connection:
        models.request_checks(connection)

    assert checked(edge).input_drift == ["Weight is higher than it was"]
