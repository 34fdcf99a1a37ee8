"""Alerts in a browser, and in the record system."""

import pytest
from playwright.sync_api import expect

from careveil.roles import Role
from careveil_cli.demo.cohort import HOSPITALS
from testbed.hospital import words
from testbed.ward import ward_model
from tests.support.browser import PATIENCE_MS, check, choose, follow, sign_in
from tests.support.desk import FATIGUE, FLAG
from tests.support.gateway import careveil

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]


@pytest.fixture
def ward(new_hospital):
    new_hospital.serve("gateway", "edge", "dashboard")

    def answer(patient, concept, value, ago=0):
        new_hospital.clinic.tell(patient, concept, float(value), ago=ago)
        new_hospital.clinic.work()

    new_hospital.answer = answer
    return new_hospital


@pytest.fixture
def desk_of(browser, ward):
    pages = []

    def open_for(user):
        pages.append(page := browser.new_page())
        page.set_default_timeout(PATIENCE_MS)
        sign_in(page, ward, ward.token(user=user))
        return page

    yield open_for
    for page in pages:
        page.close()


def row(page, patient):
    return page.locator("tbody tr").filter(has_text=f"Patient {patient}")


def test_a_red_flag_outlasts_a_fine_answer_and_its_contact_is_in_the_history(ward, desk_of):
    ward.answer("ann", FLAG, 0)
    ward.answer("ann", FLAG, 3, ago=1)
    ward.answer("ann", "qlq_c30.NV", 100, ago=30)
    ward.answer("ann", FATIGUE, 80, ago=40)
    ward.answer("ann", FATIGUE, 10)
    page = desk_of("dr-ames")
    for text in ("Red flag", "Waiting 1 day", "Nausea and vomiting 100"):
        expect(row(page, "ann")).to_contain_text(text)
    choose(page, "Mark contacted", "Not reached", row(page, "ann"))
    expect(row(page, "ann")).to_contain_text("by dr-ames")
    page.get_by_text("Who is to be contacted").click()
    expect(page.get_by_text("over 90 days old")).to_be_visible()
    check(page)

    follow(page, "link", "Patient ann")
    expect(page.get_by_role("alert").first).to_contain_text("waiting 1 day for a contact")
    choose(page, "Mark contacted", "Urgent care arranged")
    ward.answer("ann", "qlq_c30.NV", 100)
    follow(page, "link", "Alerts and contacts")
    alerts = page.get_by_role("group", name="Alerts").locator("tbody tr")
    expect(alerts).to_contain_text(["Severe", "Improved", "Contacted by dr-ames", "Contacted by dr-ames"])
    contacts = page.get_by_role("group", name="Contacts and snoozes").locator("tbody tr")
    expect(contacts).to_contain_text(["Urgent care arranged", "Not reached"])
    page.get_by_text("What is a problem").click()
    check(page)
    follow(page, "link", "Back to the list")
    expect(row(page, "ann")).to_contain_text("still severe")


def test_a_row_has_the_wait_of_the_oldest_alert_of_its_status(ward, visit):
    def listed():
        return words(visit(ward, ward.token()).get("/", follow_redirects=True))

    ward.answer("ann", FATIGUE, 60, ago=30)
    ward.answer("ann", "qlq_c30.NV", 100, ago=10)
    assert "Waiting 30 days" in listed()
    for ago in (5, 2):
        ward.answer("ann", FLAG, 3, ago=ago)
    assert "Waiting 5 days" in listed()


def test_a_problem_that_began_in_the_history_is_not_called_new(ward, desk_of):
    for concept, before in ((FATIGUE, 70), ("qlq_c30.PA", 0)):
        ward.answer("ann", concept, before, ago=120)
        ward.answer("ann", concept, 50)
    page = desk_of("dr-ames")
    follow(page, "link", "Patient ann")
    follow(page, "link", "Alerts and contacts")
    alerts = page.get_by_role("group", name="Alerts").locator("tbody tr")
    expect(alerts.filter(has_text="Fatigue")).to_contain_text("Still a problem")
    expect(alerts.filter(has_text="Pain")).to_contain_text("New problem")


def test_an_older_page_is_refused_and_a_second_click_marks_nobody_else(ward, desk_of):
    for patient, score in (("ann", 100), ("bea", 90), ("cat", 80), ("dot", 70), ("eve", 60)):
        ward.answer(patient, FATIGUE, score)
    page, colleague = desk_of("dr-ames"), desk_of("dr-bell")
    for patient in ("ann", "bea"):
        row(page, patient).locator("summary", has_text="Mark contacted").click()
        box = row(page, patient).get_by_role("button", name="Advice given").bounding_box()
        spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        with page.expect_navigation():
            page.mouse.click(*spot)
        page.mouse.click(*spot)
        page.goto(ward.url)
    choose(colleague, "Snooze", "For 1 week", row(colleague, "ann"))
    expect(colleague.get_by_role("alert").first).to_contain_text("dr-ames has recorded a contact")
    found = ward.clinic.listed()["follow_ups"]
    assert {patient: it["outcome"] for patient, it in found.items()} == {"ann": "advice", "bea": "advice"}


def test_the_record_system_is_told_of_an_open_red_flag_with_no_model(ward):
    (patient,) = ward.admit(1)
    ward.clinic.tell(ward.pseudonym(patient), FLAG, 2.0)
    number = {"system": HOSPITALS[0].identifier_system, "value": patient.record_number}
    assert ward.post("/api/v1/analytics", number)["alerts"][0]["kind"] == "red-flag"
    view = {"hook": "patient-view", "context": {"patientId": "x"}}
    view["prefetch"] = {"patient": {"resourceType": "Patient", "identifier": [number]}}
    card = ward.post("/cds-services/careveil-predictions", view)["cards"][0]
    assert (card["indicator"], card["summary"]) == ("critical", "Red flag: Thoughts of death or self-harm")


def test_a_site_with_no_address_for_red_flags_says_so_to_its_admin(ward, visit):
    page = visit(ward, ward.token(Role.SITE_ADMIN)).get("/site")
    assert "A red flag may reach nobody. No address is set for red flags" in words(page)
    assert "no address is set for red flags" in careveil("site", "check", ward.directory, "--only=edge").stdout


def test_a_suggestion_that_nobody_here_has_had_is_not_called_better(ward, desk_of):
    ward.clinic.install(ward_model())
    ward.clinic.admit("ann", 80)
    ward.clinic.work()
    page = desk_of("dr-ames")
    follow(page, "link", "Patient ann")
    follow(page, "link", "What could help")
    expect(page.locator(".effects li")).to_contain_text("62 without, 52 with (may be chance)")
    expect(page.locator(".effects .better")).to_have_count(0)
