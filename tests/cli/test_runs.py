"""The commands of a study's life, against a cloud that answers HTTP."""

import json

import polars as pl
from click.testing import CliRunner

from careveil.model import Model
from careveil.study import parse_study
from careveil_cli.main import cli
from careveil_edge.app import EdgeApp
from testbed.processes import wait_until
from tests.support.consortium import PRIVATE, STUDY_TEXT, held, load, table


def careveil(*arguments, answer=None, succeeds=True):
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=answer, catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result.stdout if succeeds else result.stderr


def as_json(*arguments):
    return json.loads(careveil(*arguments, "--json"))


def test_from_invitation_to_rollback(consortium, make_node, tmp_path):
    cloud, east, north = consortium.cloud.directory, make_node("east", edge={}), make_node("north", edge={})
    assert "has not joined" in careveil("site", "approve", east, succeeds=False)
    careveil("site", "policy", north, "--approve-epsilon", 3, "--study-runs", 3)
    for site in (east, north):
        joined = careveil("site", "join", site, "-", answer=careveil("cloud", "invite", cloud, site.name))
        edge = consortium.sites[site.name] = EdgeApp(site)
        consortium.callback(edge.close)
        load(edge, PRIVATE, table(site.name, 600))
        consortium.start(site.name)
    fingerprint = as_json("cloud", "sites", cloud)[1]["fingerprint"]
    assert fingerprint in joined
    easts = as_json("cloud", "sites", cloud)[0]["fingerprint"]
    assert "eight groups" in careveil("site", "trust", north, "east", easts[:-1], succeeds=False)
    assert as_json("site", "trust", north, "east", easts.upper()) == {"east": easts}
    (study := tmp_path / "study.yaml").write_text(
        STUDY_TEXT.replace("holdout: 0", "holdout: 0.2") + 'title: "a\\e[2Jb"'
    )

    run = careveil("cloud", "submit", cloud, study).strip()
    shown = careveil("site", "approve", east)
    for expected in (run, "epsilon 3", "600 patients here are eligible", "marker", "2 sites or more", fingerprint):
        assert expected in shown
    assert "\x1b" not in shown
    careveil("site", "approve", east, "relapse", answer="n\n", succeeds=False)
    assert as_json("cloud", "status", cloud, run)["sites"]["east"] == "invited"
    careveil("site", "approve", east, "relapse", "--runs", 2, answer="y\n")
    assert "on held-out patients" in careveil("cloud", "status", cloud, "--follow")

    (charge,) = as_json("site", "ledger", east)["charges"]
    assert (charge["run"], charge["patients"]) == (run, 600)
    assert run in careveil("site", "ledger", east)
    assert [(it["runs"], it["used"]) for it in as_json("site", "ledger", east)["allowances"]] == [(2, 1)]
    assert {each["study"] for each in as_json("site", "sent", east, "--kind", "contribution")} == {"relapse"}
    wait_until(lambda: "auc" in careveil("site", "runs", east))

    second = careveil("site", "retrain", north, "relapse").strip()
    assert as_json("cloud", "status", cloud, second, "--follow")["model_version"] == 2
    assert [each["is_current"] for each in as_json("cloud", "models", cloud)] == [False, True]
    careveil("cloud", "rollback", cloud, "relapse")
    wait_until(lambda: held(consortium.sites["east"]) == {"relapse": 1})
    careveil("cloud", "promote", cloud, "relapse", 2)
    careveil("site", "download", east, "relapse", "--out", tmp_path / "site.model")
    careveil("cloud", "download", cloud, "relapse", "--version", 1, "--out", tmp_path / "cloud.model")
    assert [Model.load(tmp_path / f"{end}.model").provenance["run"] for end in ("cloud", "site")] == [run, second]

    careveil("site", "decline", east, "relapse")
    third = careveil("cloud", "submit", cloud, study).strip()
    careveil("site", "decline", east, third)
    assert "needs 2 sites, and east declined" in careveil("cloud", "status", cloud, "--follow", succeeds=False)
    assert "has ended already" in careveil("cloud", "cancel", cloud, third, succeeds=False)
    careveil("cloud", "revoke", cloud, "east")
    assert "revoked" in careveil("site", "retrain", east, "relapse", succeeds=False)
    for listing in (
        ("cloud", "status", cloud),
        ("cloud", "models", cloud),
        ("site", "models", east),
        ("site", "sent", east),
    ):
        assert "relapse" in careveil(*listing)


def test_the_cloud_and_the_site_print_a_time_in_the_unit_of_the_study(consortium):
    timed = "[0, 1], time_column: months, time_unit: months, times: [24]"
    study = parse_study(STUDY_TEXT.replace("[0, 1]", timed).replace("holdout: 0", "holdout: 0.2"))
    east, _ = sites = consortium.hospitals(2)
    for edge in sites:
        load(edge, study, table(edge.node_name, 600).with_columns(months=pl.col("age") - 25))
    consortium.finished(run := consortium.submit(study))
    assert ", by month 24 (day 730) and" in careveil("cloud", "status", consortium.cloud.directory, run)
    wait_until(lambda: "auc" in careveil("site", "runs", east.directory))
    assert ", by month 24 (day 730) and" in careveil("site", "runs", east.directory)
