import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from careveil.roles import Role
from careveil_dashboard.sign_in import sign_in_link
from tests.needs import need

pytestmark = pytest.mark.browser

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, hospital):
    """A page that fails its test if it logs an error or asks another host for anything."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    # Chromium logs the status of an error page itself, which is not a fault of that page.
    page.on("console", lambda log: log.type == "error" and "status of 403" not in log.text and faults.append(log.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(hospital.url) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def sign_in(page, hospital, token):
    page.goto(sign_in_link(hospital.directory, token), wait_until="commit")
    page.wait_for_url(f"{hospital.url}/")


def check(page):
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_clinician_signs_in_searches_reads_and_signs_out_by_keyboard(page, hospital):
    def tab_to(target):
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("element => element == document.activeElement"):
                assert target.evaluate("element => getComputedStyle(element).outlineStyle") == "solid"
                return
        pytest.fail("the keyboard does not reach it")

    def enter():
        with page.expect_navigation():
            page.keyboard.press("Enter")

    patient = hospital.flagged
    sign_in(page, hospital, token := hospital.token())
    tab_to(page.get_by_label("Name or record number"))
    page.keyboard.type(patient.record_number)
    enter()
    tab_to(page.get_by_role("link", name=patient.family))
    enter()
    expect(page.get_by_role("alert")).to_contain_text("Red flag: Thoughts of death or self-harm")
    expect(page.get_by_role("region", name="Fatigue").locator("path.predicted")).to_have_count(1)
    assert patient.family not in page.title()

    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("1 match")
    tab_to(page.get_by_role("button", name="Sign out"))
    enter()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert not any(token[-20:] in url for url in hospital.urls)


@pytest.mark.parametrize("width", [1280, 768, 375])
def test_the_list_and_a_patient_page_are_accessible_and_fit_the_screen(page, hospital, width):
    page.set_viewport_size({"width": width, "height": 900})
    sign_in(page, hospital, hospital.token())
    check(page)
    page.get_by_role("link", name=hospital.flagged.family).first.click()
    page.get_by_text("All values, thresholds and their sources").click()
    check(page)


def test_signing_in_and_being_turned_away_are_accessible(page, hospital):
    page.goto(sign_in_link(hospital.directory, "no.such.token"), wait_until="commit")
    expect(page.get_by_role("alert")).to_contain_text("That link does not work")
    check(page)
    sign_in(page, hospital, hospital.token(Role.RESEARCHER))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Your role")
    check(page)
