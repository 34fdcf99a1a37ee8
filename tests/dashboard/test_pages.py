import html
import re
from dataclasses import replace

import pytest

from careveil.facts import Fact, Record
from careveil_cli.demo import fhir
from tests.dashboard.hospital import HOSPITAL, submit


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def listed(page):
    return re.findall(r'href="/patients/(\w+)"', page.text)


def test_the_pages_of_the_list_hold_everyone_once_from_the_red_flag_to_the_dead(hospital, visit):
    client = visit(hospital)
    first, second = client.get("/"), client.get("/?page=9")
    everyone = listed(first) + listed(second)
    assert len(set(everyone)) == len(everyone) == 30
    assert [everyone[0], everyone[-1]] == [hospital.pseudonym(hospital.flagged), hospital.pseudonym(hospital.dead)]
    assert f"{hospital.flagged.given} {hospital.flagged.family} {hospital.flagged.record_number}" in words(first)
    assert "26 to 30 of 30" in words(second)
    assert listed(client.get("/?show=red-flag")) == everyone[:1]


def test_a_search_finds_a_name_or_a_number_and_puts_neither_in_a_url(hospital, visit):
    client, patient = visit(hospital), hospital.usual
    for text in (patient.record_number, f" {patient.family.lower()}  {patient.given[:3]}"):
        assert listed(submit(client, "/search", text=text)) == [hospital.pseudonym(patient)]
    assert "No patient matches" in submit(client, "/search", text="Zzyzx").text
    urls = " ".join(hospital.urls).lower()
    assert not any(text.lower() in urls for text in (patient.record_number, patient.family, "Zzyzx"))


def test_both_services_audit_a_page_under_the_clinicians_name(hospital, visit):
    patient = hospital.pseudonym(hospital.usual)
    visit(hospital, hospital.token(user="dr-bell")).get(f"/patients/{patient}")
    for service in (hospital.edge, hospital.gateway):
        with service.database.read() as connection:
            last = list(service.audit.entries(connection))[-1]
        assert (last.user, last.patients) == ("dr-bell", [patient])


def test_the_page_of_a_patient_who_has_died_has_no_alert_and_no_prediction(hospital, visit):
    page = words(visit(hospital).get(f"/patients/{hospital.pseudonym(hospital.dead)}"))
    assert "This patient has died" in page
    assert not any(text in page for text in ("if unchanged", "New or worse", "Overdue"))


@pytest.mark.parametrize("path", ["/patients/nobody", "/patients/a%3Fb%23", "/patients/%2E%2E", "/?show=x", "/?page=0"])
def test_a_wrong_address_gets_a_page_that_leads_back(hospital, visit, path):
    page = visit(hospital).get(path)
    assert (page.status_code, "Go to the patient list" in page.text) == (404, True)


def test_a_patient_page_from_an_empty_site_to_a_prediction(new_hospital, hospital, visit):
    site, clinic = new_hospital, new_hospital.clinic
    site.serve("gateway", "edge", "dashboard")
    client = visit(site)
    assert "No patients yet" in client.get("/").text

    patient = replace(hospital.usual, family="<script>alert(1)</script>", questionnaires=())
    site.send(fhir.record(HOSPITAL, patient))
    path = f"/patients/{(pseudonym := site.pseudonym(patient))}"
    assert all(text in client.get(path).text for text in ("No questionnaire scores yet", "has no model yet"))
    for page in (client.get("/"), client.get(path), submit(client, "/search", text='"><script>')):
        assert ("<script>" in page.text, "&lt;script&gt;" in page.text) == (False, True)

    site.install_model()
    assert "No prediction. The patient has no recent measurement" in words(client.get(path))

    facts = [Fact(f"qlq_c30.{scale}", clinic.day(0), 60.0) for scale in ("FA", "EF", "QL")]
    facts += [Fact(f"qlq_c30.{scale}", "2020-03", 20.0) for scale in ("FA", "EF")]
    clinic.send(Record("answers", "", pseudonym, facts))
    page = words(client.get(path))
    assert "Fatigue ↓ Lower is better New or worse" in page
    assert "Latest 60 ↑ 40 worse since Mar 2020 Predicted 57 in 3 months 60 if unchanged" in page
    assert "Latest 60 ↑ 40 better since Mar 2020" in page
    assert "filled in Pain, latest; Insomnia, latest" in page
    assert "not a certified medical device" in page
    assert "does not yet reflect it for 1 patient." in words(client.get("/"))


def test_without_the_edge_node_or_the_gateway_a_page_says_so(new_hospital, visit):
    new_hospital.clinic.admit("0123456789", 60)
    new_hospital.clinic.work()
    new_hospital.serve("dashboard")
    client = visit(new_hospital)
    page = client.get("/")
    assert (page.status_code, "The edge node does not answer" in page.text) == (503, True)
    new_hospital.serve("edge")
    for path in ("/", "/patients/0123456789"):
        assert all(text in client.get(path).text for text in ("Names cannot be shown", "Patient 01234567", "Fatigue"))
