from datetime import timedelta

import pytest
from sqlalchemy import text

from careveil.contracts.advice import Association
from careveil.facts import Merge
from careveil.model import Output
from careveil.roles import Role
from careveil.service.database import Database, upgrade
from careveil.study import parse_study
from careveil_edge.app import EdgeApp
from careveil_edge.clinic.advice.suggestions import _is_borne_out
from careveil_edge.records.facts import read_facts
from careveil_edge.records.training import training_frame
from testbed.clinic import linear_model
from testbed.ward import WARD, fill, get, prediction, settle, ward_model
from tests.support.consortium import read

MOOD = parse_study("""
name: mood
cohort: {conditions: breast_cancer}
horizon_days: [90, 180]
features:
  now: {concept: qlq_c30.EF, range: [0, 100]}
  horizon: {summary: horizon}
  therapy: {concept: psychological_therapy, summary: ever}
  mindfulness: {concept: mindfulness, summary: current}
targets:
  emotional: {concept: qlq_c30.EF, range: [0, 100], baseline: now}
""")


@pytest.fixture
def patient(clinic):
    """Tired, low and sleepless. Exercise goes with 10 points, therapy with 12 and mindfulness with 4."""
    clinic.install(ward_model())
    clinic.install(linear_model(MOOD, [[1, 0.01, 12, 4]], [0], [Output("emotional", range=(0, 100))]))
    clinic.admit("a", 80)
    clinic.tell("a", "qlq_c30.EF", 40.0)
    clinic.tell("a", "qlq_c30.SL", 100.0)
    clinic.tell("a", "qlq_c30.PA", 0.0)
    return clinic


def names(scenarios):
    return ["+".join(each["name"] for each in scenario["interventions"]) for scenario in scenarios]


def post(clinic, path, method="POST", **body):
    return clinic.call(method, f"/patients/a/{path}", Role.CLINICIAN, json=body)


def decide(clinic, intervention="exercise", choice="accept", reason="clinical-need"):
    return post(clinic, "decisions", intervention=intervention, choice=choice, reason=reason)


def move_on(clinic, monkeypatch, days):
    later = clinic.edge.now() + timedelta(days=days)
    monkeypatch.setattr(clinic.edge, "now", lambda: later)


def test_reasons_are_in_clinical_words_and_add_up(patient):
    mood, tired = get(patient, "/patients/a/reasons")["explanations"]
    assert (mood["prediction"]["horizon_days"], tired["typical"], tired["prediction"]["value"]) == (90, 42, 62)
    found = [(each["label"], each["value"], each["imputed"], each["effect"]) for each in tired["reasons"]]
    assert found == [
        ("Fatigue now", 80, False, 15),
        ("Exercise", "no", False, 5),
        ("Weight", 70, False, 0),
        ("Age", 60, True, 0),
    ]
    (later,) = get(patient, "/patients/a/reasons?target=emotional&horizon_days=180")["explanations"]
    assert later["typical"] + sum(each["effect"] for each in later["reasons"]) == pytest.approx(41.8)


def test_suggestions_are_for_the_patients_problems_and_ranked_by_benefit(patient):
    found = get(patient, "/patients/a/suggestions")
    assert names(found["alone"]) == ["psychological_therapy", "exercise", "mindfulness", "insomnia_therapy"]
    assert [each["benefit"] for each in found["alone"]] == [0.12, 0.1, 0.04, None]
    assert [each["benefit"] for each in found["pairs"]] == [0.22, 0.16, 0.14]
    assert [(each["without"]["horizon_days"], each["value"]) for each in found["pairs"][1]["effects"]] == [
        (90, 56.9),
        (180, 57.8),
    ]
    assert "medication_review" in [each["name"] for each in found["options"]]
    assert "no proof" in found["caution"]


def test_a_what_if_gives_each_choice_alone_and_each_pair(patient):
    found = post(patient, "what-if", interventions=["mindfulness", "exercise", "exercise", "dietitian"]).json
    assert (names(found["alone"]), names(found["pairs"])) == (
        ["exercise", "mindfulness", "dietitian"],
        ["mindfulness+exercise"],
    )
    assert {each["issue"]: each["benefit"] for each in found["pairs"][0]["effects"]} == {
        "fatigue": 10,
        "emotional_functioning": 4,
    }
    assert found["pairs"][0]["benefit"] == 0.14
    refused = post(patient, "what-if", interventions=["Ann Lee"])
    assert (refused.status_code, "Ann" in refused.text, "exercise" in refused.text) == (400, False, True)


@pytest.mark.parametrize(("ago", "benefits"), [(40, []), (100, [10])])
def test_what_a_prediction_counts_already_has_no_estimate(patient, ago, benefits):
    patient.tell("a", "exercise", None, ago, end=patient.day(ago - 5))
    (found,) = post(patient, "what-if", interventions=["exercise"]).json["alone"]
    assert [it["benefit"] for it in found["effects"]] == benefits
    assert [(it["ongoing"], it["counted"]) for it in found["interventions"]] == [(False, not benefits)]


def test_a_what_if_has_the_sites_own_interval_and_evidence(same_patients_held_out, clinic):
    clinic.install(ward_model())
    fill(clinic, 150)
    clinic.admit("a", 80)
    settle(clinic)
    (effect,) = get(clinic, "/patients/a/suggestions")["alone"][0]["effects"]
    assert effect["interval"]["low"] < effect["value"] == pytest.approx(52, abs=3)
    assert -13 < effect["association"]["low"] < effect["association"]["high"] < -7
    assert effect["borne_out"]


def test_what_the_sites_own_patients_bear_out_ranks_above_a_larger_change_that_may_be_noise(
    same_patients_held_out, patient
):
    assert not any(
        it["borne_out"] for each in get(patient, "/patients/a/suggestions")["alone"] for it in each["effects"]
    )
    fill(patient, 150)
    settle(patient)
    found = get(patient, "/patients/a/suggestions")
    assert names(found["alone"])[:2] == ["exercise", "psychological_therapy"]
    exercise, therapy = found["alone"][:2]
    assert exercise["borne_out_benefit"] == exercise["benefit"] < therapy["benefit"]
    assert therapy["borne_out_benefit"] == 0
    assert {it["issue"]: it["borne_out"] for it in found["pairs"][0]["effects"]} == {
        "fatigue": True,
        "emotional_functioning": False,
    }


@pytest.mark.parametrize(
    ("change", "parts", "expected"),
    [
        (-10, [(-10, (-12, -1))], True),
        (-10, [(-10, (-12, 1))], False),
        (-10, [(-10, (1, 12))], False),
        (0, [(0, (1, 12))], False),
        (-11, [(-10, (-12, -8)), (-1, None)], True),
        (-11, [(-1, (-3, -1)), (-10, None)], False),
        (5, [(-5, (-7, -3)), (10, None)], False),
    ],
)
def test_a_change_is_borne_out_if_most_of_it_lies_the_way_of_the_sites_interval(change, parts, expected):
    seen = [(own, it and Association(difference=sum(it) / 2, low=it[0], high=it[1], patients=20)) for own, it in parts]
    assert _is_borne_out(change, seen) is expected


@pytest.mark.parametrize(
    ("concept", "value", "ago", "ended", "words"),
    [
        ("nitrate", None, 900, None, "Nitrate"),
        ("nitrate", None, 900, 10, "Nitrate"),
        ("nitrate", None, 900, 100, None),
        ("stroke", None, 100, None, "Stroke in the last 182 days"),
        ("stroke", None, 200, None, None),
        ("systolic_bp", 85.0, 5, None, "of 85, which is below 90"),
        ("systolic_bp", 120.0, 5, None, None),
        ("diastolic_bp", 45.0, 5, None, "of 45, which is below 50 mmHg"),
        ("heart_failure", None, 900, None, "Heart failure"),
        ("heart_failure", None, 900, 100, "Heart failure"),
        ("heart_failure", None, 900, 200, None),
        ("ischaemic_optic_neuropathy", None, 900, 800, "optic neuropathy"),
    ],
)
def test_what_the_record_rules_out_is_ranked_last_and_cannot_be_accepted(clinic, concept, value, ago, ended, words):
    clinic.tell("a", "iief_5.total", 8.0)
    clinic.tell("a", concept, value, ago, end=ended and clinic.day(ended))
    (last,) = get(clinic, "/patients/a/suggestions")["alone"][-1]["interventions"]
    assert (last["name"], [words in each for each in last["contraindications"]]) == (
        "pde5_inhibitor",
        [True] * bool(words),
    )
    assert decide(clinic, "pde5_inhibitor").status_code == (403 if words else 201)


def test_an_accepted_intervention_becomes_a_feature_and_its_outcome_is_followed(patient, monkeypatch):
    made = decide(patient).json
    assert (made["user"], made["reason_label"], patient.audited()[-1]) == (
        "dr-ames",
        "Clinical need",
        ("dr-ames", "decision.record", ["a"]),
    )
    assert decide(patient, reason="prevention").status_code == 409
    post(patient, f"decisions/{made['id']}/outcome", "PUT", outcome="started")
    assert decide(patient).status_code == 409
    last = get(patient, "/patients/a/suggestions")["alone"][-1]
    assert (names([last]), last["interventions"][0]["ongoing"], last["effects"]) == (["exercise"], True, [])
    move_on(patient, monkeypatch, 90)
    patient.tell("a", "qlq_c30.FA", 55.0, ago=1)
    assert read(patient.edge, training_frame, WARD).select("exercise", "fatigue").rows() == [(1, 55)]
    done = post(patient, f"decisions/{made['id']}/outcome", "PUT", outcome="completed").json
    assert [(each["before"], each["after"], each["benefit"]) for each in done["courses"]] == [(80, 55, 25)]
    assert get(patient, "/patients/a/decisions")["decisions"] == [done]
    assert decide(patient).status_code == 201


@pytest.mark.parametrize(
    ("outcomes", "days_apart", "value"),
    [
        ([], 0, 62),
        (["started"], 0, 52),
        (["completed"], 0, 52),
        (["stopped"], 0, 62),
        (["started", "stopped"], 0, 62),
        (["started", "stopped"], 7, 52),
        (["started", "not-started"], 7, 62),
        (["stopped", "started"], 0, 52),
    ],
)
def test_only_what_has_begun_moves_a_prediction(clinic, monkeypatch, outcomes, days_apart, value):
    clinic.install(ward_model())
    clinic.admit("a", 80)
    made = decide(clinic).json
    for outcome in outcomes:
        move_on(clinic, monkeypatch, days_apart)
        post(clinic, f"decisions/{made['id']}/outcome", "PUT", outcome=outcome)
    assert prediction(clinic, "a")["value"] == value


@pytest.mark.parametrize("choice", [("accept", "prevention"), ("decline", "not-indicated"), ("defer", "discuss-first")])
def test_a_repeated_request_records_one_decision(patient, choice):
    first, second = (decide(patient, "exercise", *choice).json for _ in range(2))
    assert get(patient, "/patients/a/decisions")["decisions"] == [first] == [second]


def test_an_upgrade_keeps_as_facts_only_the_decisions_that_had_begun(tmp_path):
    """The rows are as release 0.1.0 wrote them: a fact from the day of each acceptance."""
    ends = {"none": None, "started": None, "stopped": "2024-05-06", "completed": "2024-05-20"}
    database = Database(f"sqlite:///{tmp_path}/edge.db")
    with database.write() as connection:
        upgrade(connection, EdgeApp.migrations(), "0001")
        connection.execute(text("INSERT INTO patients VALUES ('a', 1, 1, NULL, 1, '', NULL)"))
        for name, end in ends.items():
            outcome, day = (None, None) if name == "none" else (name, end or "2024-05-10")
            decision = "INSERT INTO decisions VALUES (:n, 'a', 'exercise', 'accept', 'prevention', 'dr', 0, :o, :d)"
            connection.execute(text(decision), {"n": name, "o": outcome, "d": day})
            line = f"exercise\t2024-05-06\t\t\t\t{end or ''}\t2024-05-06\n"
            connection.execute(
                text("INSERT INTO records VALUES ('a', :s, '', :f)"), {"s": f"decision {name}", "f": line}
            )
    database.migrate(EdgeApp.migrations())
    with database.read() as connection:
        facts = read_facts(connection, ["a"]).sort("date").select("date", "end", "recorded").rows()
        assert facts == [("2024-05-06", "2024-05-20", "2024-05-20"), ("2024-05-10", None, "2024-05-10")]
        assert connection.scalar(text("SELECT started FROM decisions WHERE id = 'started'")) == "2024-05-10"
        assert connection.scalar(text("SELECT revision FROM patients")) > 1
    database.engine.dispose()


def test_a_deferred_suggestion_comes_back(patient, monkeypatch):
    made = decide(patient, "psychological_therapy", "defer", "discuss-first").json
    found = get(patient, "/patients/a/suggestions")
    assert (names(found["alone"])[-1], names(found["pairs"])) == ("psychological_therapy", ["exercise+mindfulness"])
    assert post(patient, f"decisions/{made['id']}/outcome", "PUT", outcome="started").status_code == 409
    move_on(patient, monkeypatch, 31)
    assert names(get(patient, "/patients/a/suggestions")["alone"])[0] == "psychological_therapy"


def test_a_decision_needs_a_reason_that_suits_it_and_a_living_patient(patient):
    assert decide(patient, reason="patient-declines").status_code == 400
    assert decide(patient, "surgery").status_code == 400
    assert post(patient, "decisions/none/outcome", "PUT", outcome="started").status_code == 404
    patient.tell("a", "death")
    assert decide(patient).status_code == 403
    assert get(patient, "/patients/a/suggestions")["alone"] == get(patient, "/patients/a/decisions")["decisions"] == []


def test_decisions_follow_a_merge_are_exported_and_are_erased(patient):
    decide(patient, choice="decline", reason="patient-declines")
    patient.admit("b", 10)
    patient.send(merges=[Merge("a", "b")])
    assert [each["choice"] for each in patient.call("GET", "/patients/b/export").json["decisions"]] == ["decline"]
    patient.call("DELETE", "/patients/b")
    patient.admit("b", 10)
    assert get(patient, "/patients/b/decisions")["decisions"] == []


@pytest.mark.parametrize("path", ["reasons", "suggestions", "decisions", "what-if"])
def test_reading_needs_a_clinician_and_is_audited(patient, path):
    method, body = "POST" if path == "what-if" else "GET", {"interventions": ["exercise"]}
    for role in set(Role) - {Role.CLINICIAN}:
        assert patient.call(method, f"/patients/a/{path}", role, json=body).status_code == 403
    assert patient.call(method, f"/patients/a/{path}", Role.CLINICIAN, "dr-bell", json=body).status_code == 200
    assert patient.audited()[-1] == ("dr-bell", f"{path}.read", ["a"])
    assert patient.call(method, f"/patients/b/{path}", Role.CLINICIAN, json=body).status_code == 404
