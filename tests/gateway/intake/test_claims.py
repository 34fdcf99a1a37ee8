"""Two servers, or two senders, that each number their resources from 1."""

import json

import pytest

from tests.gateway.hospital import ATC, bundle, careveil, coded, medication, observation, patient

ANN, BO = patient("1"), patient("1", "4712", birthDate="1950")
DELETE = {"request": {"method": "DELETE", "url": "Observation/1"}}


def weight(value, id="1", of="Patient/1"):
    return observation(value, id=id, of=of)


def at(server, *resources):
    return [{"fullUrl": f"https://{server}/fhir/{it['resourceType']}/{it['id']}", "resource": it} for it in resources]


def weights(hospital):
    """With the patient's year of birth."""
    born = {fact["patient"]: fact["value"] for fact in hospital.facts("birth_year")}
    return [(fact["value"], born[fact["patient"]]) for fact in hospital.facts("weight")]


@pytest.fixture(params=["servers", "senders"])
def send(request, hospital):
    if request.param == "servers":
        return lambda origin, *resources: hospital.send(*at(origin, *resources))
    return lambda origin, *resources: hospital.send(*resources, user=origin)


@pytest.mark.parametrize("numbered", [True, False])
def test_each_keeps_its_own_patients_and_records(hospital, send, numbered):
    for origin, person, value in (("a", ANN, 70), ("b", BO, 80)):
        send(origin, person if numbered else person | {"identifier": []}, weight(value))
    send("a", weight(71), weight(72, "2"))
    assert weights(hospital) == [(71, 1961), (72, 1961), (80, 1950)]


def test_a_record_waits_for_the_patient_of_its_own_origin_and_can_be_moved(hospital, send):
    send("a", ANN, weight(70))
    send("b", patient("2", "4713", birthDate="1940"), weight(80))
    assert weights(hospital) == [(70, 1961)]
    send("b", BO)
    assert weights(hospital) == [(70, 1961), (80, 1950)]
    send("b", weight(80, of="Patient/2"))
    assert weights(hospital) == [(70, 1961), (80, 1940)]


def test_each_keeps_its_own_medications(hospital, send):
    for origin, code in (("a", "L02BA01"), ("b", "A10BA02")):
        send(origin, ANN, {"resourceType": "Medication", "id": "1", "code": coded(ATC, code)})
    send("a", medication(of="Patient/1", effectiveDateTime="2020", medicationReference={"reference": "Medication/1"}))
    assert len(hospital.facts("tamoxifen")) == 1


def test_two_servers_in_one_bundle_stay_apart_and_a_deletion_must_say_which(hospital):
    hospital.send(*at("a", ANN, weight(70)), *at("b", BO, weight(80)))
    assert "several servers or senders" in hospital.refusal(DELETE)
    assert weights(hospital) == [(70, 1961), (80, 1950)]
    hospital.send(DELETE | {"fullUrl": "https://b/fhir/Observation/1"})
    assert weights(hospital) == [(70, 1961)]


def test_a_sender_deletes_and_asks_about_its_own(hospital):
    hospital.send(ANN, weight(70), user="a")
    hospital.send(BO, weight(80), user="b")
    hospital.call("/fhir/Observation/1", method="DELETE", user="b")
    assert weights(hospital) == [(70, 1961)]
    hospital.call(
        "/fhir/RiskAssessment/_search", "patient=1", user="b", content_type="application/x-www-form-urlencoded"
    )
    with hospital.edge.database.read() as connection:
        asked = list(hospital.edge.audit.entries(connection))[-1]
    assert ("read" in asked.action, asked.patients) == (True, [hospital.facts("birth_year")[0]["patient"]])


@pytest.mark.parametrize("addressed", [True, False])
def test_a_file_and_then_the_same_by_http_is_stored_once(hospital, tmp_path, addressed):
    resources = at("a", ANN, weight(70)) if addressed else [ANN, weight(70)]
    (path := tmp_path / "export.json").write_text(json.dumps(bundle(*resources, kind="collection")))
    careveil("site", "import", hospital.directory, path)
    hospital.send(ANN, weight(70))
    assert weights(hospital) == [(70, 1961)]
    hospital.send(DELETE)
    assert weights(hospital) == []


def test_a_sender_with_no_patients_of_its_own_refers_to_anothers(hospital):
    hospital.send(weight(80), user="lab")
    hospital.send(ANN, weight(70))
    hospital.send(weight(81, "2"), user="lab")
    assert weights(hospital) == [(70, 1961), (80, 1961), (81, 1961)]
