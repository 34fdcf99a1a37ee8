"""What the admin is told of each source, mapping a code, and the alert for a silent one."""

import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from careveil.concepts import Code, catalogue
from careveil.roles import Role
from careveil_gateway.admin.data_quality import suggestions, with_entry
from careveil_gateway.pull.watching import alert_of_silence
from tests.support.fhir import MRN, answers, coded, observation, patient
from tests.support.gateway import careveil
from tests.support.markers import MARKER

LAB = "urn:lab"


def with_result(number, code="PSA_TOT"):
    result = observation(4, "ng/mL", id=f"{code}{number}", of=f"Patient/p{number}") | {"code": coded(LAB, code)}
    return [patient(f"p{number}", f"mrn-{number}"), result]


def ask(hospital, path, body=None, status=200):
    response = hospital.call(f"/api/v1/{path}", body, Role.SITE_ADMIN, "admin", "POST" if body else "GET")
    assert response.status_code == status, response.text
    return response.json


def dropped(hospital):
    return ask(hospital, "sources/quality?source=ehr")["dropped"]


def test_a_code_is_shown_only_while_three_people_have_it(hospital):
    for number in (1, 2, 2, 1):
        hospital.send(*with_result(number, MARKER))
    hospital.send(*with_result(3, MARKER), user="lab")
    assert (dropped(hospital), ask(hospital, "sources/quality?source=ehr")["rare"]) == ([], 1)
    hospital.send(*with_result(3, MARKER), *with_result(4, MARKER))
    assert [(it["code"], it["patients"]) for it in dropped(hospital)] == [(f"{LAB}|{MARKER}", None)]
    assert MARKER.encode() not in hospital.stored_bytes("gateway")

    hospital.call("/api/v1/patients/erase", {"system": MRN, "value": "mrn-4"}, Role.PRIVACY_OFFICER)
    assert len(dropped(hospital)) == 1
    hospital.send(patient("p1", "mrn-1", link=[{"type": "replaces", "other": {"reference": "Patient/p2"}}]))
    assert dropped(hospital) == []


def test_the_counts_of_two_days_do_not_tell_whether_a_new_patient_has_a_code(hospital):
    hospital.send(*(it for number in range(40) for it in with_result(number)))
    counts = [dropped(hospital)[0]["patients"]]
    for number in range(40, 90):
        hospital.send(patient(f"p{number}", f"mrn-{number}"), observation(id=f"w{number}", of=f"Patient/p{number}"))
        counts.append(dropped(hospital)[0]["patients"])
    # None of them has the code, and its count moves all the same. Asking again draws nothing new.
    assert len(set(counts)) > 1
    assert all(abs(it - 40) <= 20 and not it % 5 for it in counts)
    assert dropped(hospital)[0]["patients"] == counts[-1]


def test_an_admin_maps_a_code_and_an_answer_and_they_count_when_sent_again(hospital, monkeypatch):
    monkeypatch.setattr("careveil.privacy.disclosure._normal", lambda *seed: 0)
    (file := hospital.directory / "concepts.yaml").write_text("# Ours\nversion: 1\ncodes:\n  urn:lab|W: weight # kg\n")
    smoking = {"code": "72166-2", "valueQuantity": None, "valueCodeableConcept": coded(LAB, "S1")}
    records = [
        it for n in range(15) for it in (*with_result(n), observation(id=f"s{n}", of=f"Patient/p{n}", **smoking))
    ]
    hospital.send(*records, *(answers({"odd": 1, "q1": 2}, id=f"r{n}", of=f"Patient/p{n}") for n in range(3)))
    answer, code, item = dropped(hospital)
    assert (code["patients"], [it["value"] for it in code["suggestions"]], item["code"]) == (15, ["psa"], "odd")

    ask(hospital, "sources/mappings", {"key": code["key"], "value": "psa\nversion: 2"}, 400)
    ask(hospital, "sources/mappings", {"key": answer["key"], "value": "psa"}, 400)
    ask(hospital, "sources/mappings", {"key": code["key"], "value": "psa"})
    ask(hospital, "sources/mappings", {"key": code["key"], "value": "weight"}, 409)
    ask(hospital, "sources/mappings", {"key": answer["key"], "value": "never"})
    assert "# Ours" in file.read_text()
    assert [(bool(it["mapped_to"]), it["patients"]) for it in dropped(hospital)[:2]] == [(True, 15)] * 2
    assert ["Smoking: never"] in [it["mapped_to"] for it in dropped(hospital)]

    hospital.send(*records)
    assert ([it["code"] for it in dropped(hospital)], hospital.values("psa")) == (["odd"], [4] * 15)
    found = ask(hospital, "sources/quality?source=ehr")
    assert {"label": catalogue()["psa"].label, "patients": 15} in found["kept"]
    assert (found["patients"], found["state"]["records"]) == (15, 93)


def test_a_retraction_redraws_the_noise_of_the_counts_that_it_leaves_as_they_are(hospital, monkeypatch):
    draws = []
    monkeypatch.setattr("careveil.privacy.disclosure.Disclosure.count", lambda self, *draw: draws.append(draw))

    def result(number, **others):
        return observation(40, "ng/mL", code="2857-1", id=f"r{number}", of=f"Patient/p{number}") | others

    def asked():
        draws.clear()
        ask(hospital, "sources/quality?source=ehr")
        return set(draws)

    hospital.send(*(it for n in range(5) for it in (patient(f"p{n}", f"mrn-{n}"), result(n))))
    before = asked()
    assert len(before) > 2
    assert asked() == before
    hospital.send(result(0, status="entered-in-error"))
    assert asked().isdisjoint(before)


def test_a_concept_is_kept_for_those_whose_record_has_it_now(hospital, monkeypatch):
    monkeypatch.setattr("careveil.privacy.disclosure.Disclosure.count", lambda self, name, count, state: count)
    monkeypatch.setattr("careveil_gateway.admin.data_quality.PATIENTS_A_COUNT", 4)

    def result(number, code="2857-1", unit="ng/mL", **others):
        return observation(40, unit, code=code, id=f"r{number}", of=f"Patient/p{number}") | others

    def kept():
        found = ask(hospital, "sources/quality?source=ehr")
        counts = {it["label"]: it["patients"] for it in found["kept"]}
        return found["patients"], counts.get(catalogue()["psa"].label), counts.get(catalogue()["weight"].label)

    for _ in range(2):
        hospital.send(*(it for n in range(10) for it in (patient(f"p{n}", f"mrn-{n}"), result(n))))
        assert kept() == (10, 10, None)
    hospital.send(result(0, status="entered-in-error"))
    assert kept() == (10, 9, None)
    hospital.call("/fhir/Observation/r1", method="DELETE")
    assert kept() == (10, 8, None)
    hospital.send(*(result(number, "29463-7", "kg") for number in (2, 3, 4)))
    assert kept() == (10, 5, 3)
    hospital.call("/api/v1/patients/erase", {"system": MRN, "value": "mrn-5"}, Role.PRIVACY_OFFICER)
    assert kept() == (9, 4, 3)
    hospital.send(patient("p6", "mrn-6", link=[{"type": "replaces", "other": {"reference": "Patient/p7"}}]))
    assert kept() == (8, 3, 3)
    hospital.send(patient("p0", "mrn-0"), result(0, id="other"), user="lab")
    hospital.send(patient("p9", "mrn-9"), result(9, "29463-7", "kg", id="another"), user="lab")
    assert kept() == (8, 4, 3)


def test_a_concept_may_be_typed_as_its_label_unless_several_have_that(hospital):
    own = "".join(f"  {name}: {{label: Own test, kind: condition}}\n" for name in ("one", "two"))
    (file := hospital.directory / "concepts.yaml").write_text(f"version: 1\nconcepts:\n{own}")
    hospital.send(*(it for number in range(3) for it in with_result(number)))
    [code] = dropped(hospital)
    assert "one, two" in str(ask(hospital, "sources/mappings", {"key": code["key"], "value": "Own test"}, 400))
    ask(hospital, "sources/mappings", {"key": code["key"], "value": "breast Cancer"})
    assert yaml.safe_load(file.read_text())["codes"] == {f"{LAB}|PSA_TOT": "breast_cancer"}


@pytest.mark.parametrize(("code", "first"), [("2857-1", "psa"), ("BodyWeight", "weight"), ("X9", None), ("1-8", None)])
def test_suggestions(code, first):
    assert next((it.name for it in suggestions(Code(LAB, code), catalogue())), None) == first


@pytest.mark.parametrize(
    "text",
    ["version: 1", "version: 1\ncodes:\n", "version: 1\ncodes: {a|b: psa}", "codes:\n    a|b:  # 3\nversion: 1\n"],
)
@settings(max_examples=15)
@given(code=st.text(st.characters(codec="utf-8"), min_size=1, max_size=8) | st.just("a|b"))
def test_any_code_adds_one_entry_to_a_file_in_any_style(text, code):
    before = yaml.load(text, yaml.BaseLoader)
    after = yaml.load(with_entry(text, ["codes", code], "weight"), yaml.BaseLoader)
    assert after == before | {"codes": (before.get("codes") or {}) | {code: "weight"}}


def test_a_source_that_falls_silent_raises_one_alert(make_hospital, monkeypatch):
    hospital = make_hospital(sources={"lab": {"silent_hours": 2}})
    start = time.time() - 100 * 86_400

    def at(day):
        for module in ("intake.feeds", "pull.watching"):
            clock = type("Clock", (), {"time": staticmethod(lambda: start + 86_400 * day)})
            monkeypatch.setattr(f"careveil_gateway.{module}.time", clock)

    def silent():
        return [it["name"] for it in ask(hospital, "sources")["sources"] if it["silent_since"]]

    for day in (0, 1, 2, 3, 4, 7, 8, 9, 10, 11):
        at(day)
        hospital.send(patient())
    hospital.send(patient(), user="lab")
    hospital.send(patient(), user="once")
    assert silent() == []
    at(14)
    assert silent() == ["lab"]
    at(18)
    assert silent() == ["ehr", "lab"]
    assert "careveil_sources_silent 2.0" in hospital.client.get("/metrics").text
    assert '"lab" has given nothing since' in careveil("site", "check", hospital.directory, exit_code=None).output
    alert_of_silence(hospital.gateway)
    alert_of_silence(hospital.gateway)
    assert [it.action for it in hospital.audited()].count("alert.silent-source") == 2
    hospital.send(patient())
    assert silent() == ["lab"]
