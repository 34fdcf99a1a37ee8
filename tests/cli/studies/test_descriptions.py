import json
import re
import shutil
from collections import defaultdict

import polars as pl
import pytest
from click.testing import CliRunner

from careveil_cli.main import cli
from testbed.needs import need, need_module
from testbed.runs import cohort


@pytest.fixture
def careveil(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = cohort(600)
    status = frame["died"].replace_strict({0: "LIVING", 1: "DECEASED"})
    frame.select("age", "stage", status=status, os_months=frame["days"] / 30.4375).write_csv("t.csv")

    def run(line):
        result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    draft = run("study init t.csv --target status --time os_months").stdout
    (tmp_path / "s.yaml").write_text(draft.replace("III]", "III, <b>IV]") + "learner: {by: stage}\n")
    return run


def test_every_result_names_the_event_and_the_unit(careveil, tmp_path):
    simulate = "simulate s.yaml --site t.csv --out m --epsilon none"
    printed = careveil(f"{simulate} --report r.html")
    assert "learner.by is not used" in printed.stderr
    told = [printed.stdout, (tmp_path / "r.html").read_text(), careveil("predict m t.csv").stderr]
    for text in (*told, careveil("model inspect m").stdout, careveil("study check s.yaml").stdout):
        assert "status: the event is DECEASED, and time is in months" in text
    found = json.loads(careveil(f"{simulate} --json").stdout)
    assert found["targets"] == {"status": {"event": "DECEASED", "time_unit": "months"}}
    assert (found["curves"]["status"]["times"][0], found["curves"]["status"]["days"][0]) == (12, 365)


def test_a_model_is_judged_at_a_time_in_the_unit_of_its_study(careveil, tmp_path):
    study = tmp_path / "s.yaml"
    study.write_text(re.sub(r"times: \[.*?\]", "times: [24]", study.read_text()))
    trained = careveil("simulate s.yaml --site t.csv --out m --epsilon none --report r.html").stdout
    assert "status by month 24 (day 730), on" in trained
    assert "The figures are for month 24 (day 730)," in (tmp_path / "r.html").read_text()
    validated = careveil("simulate s.yaml --site t.csv --learner validate --from m").stdout
    assert "status by month 24 (day 730), external" in validated


@pytest.mark.parametrize(("times", "lines"), [("[60]", 1), ("[600]", 0)], ids=["one site", "every site"])
def test_a_report_has_no_figure_of_a_model_that_followed_nobody_that_long(
    careveil, tmp_path, monkeypatch, times, lines
):
    monkeypatch.setenv("COLUMNS", "200")
    study = tmp_path / "s.yaml"
    study.write_text(re.sub(r"times: \[.*?\]", f"times: {times}", study.read_text()))
    pl.read_csv("t.csv").filter(pl.col("os_months") < 20, status="LIVING").write_csv("new.csv")
    printed = careveil("simulate s.yaml --site t.csv --site new.csv --out m --epsilon none --report r.html").stdout
    assert len(re.findall(r"^new alone\D*$", printed, re.M)) == len(re.findall(r"^Pooled +0\.", printed, re.M)) == lines
    assert (tmp_path / "r.html").read_text().count(">new alone<") == lines


def test_a_validation_writes_no_model_and_its_report_has_the_figures(careveil, tmp_path):
    assert "3-fold validation" in careveil("simulate s.yaml --site t.csv --out m --epsilon none --folds 3").stdout
    printed = careveil("simulate s.yaml --site t.csv --learner validate --from m --report r.html")
    assert "Calibration slope" in printed.stdout and "Wrote r.html" in printed.stderr
    assert "Performance for status" in (tmp_path / "r.html").read_text()


def test_a_check_names_a_concept_that_is_not_built_in(careveil, tmp_path):
    study = "name: s\nhorizon_days: 90\ncohort: {index: [qlq_c30.FA]}\n"
    study += "features:\n  kg: {concept: weigth, range: [30, 200]}\n"
    (tmp_path / "facts.yaml").write_text(study + "targets:\n  tired: {concept: qlq_c30.FA, range: [0, 100]}\n")
    (warning,) = (it for it in careveil("study check facts.yaml").stderr.splitlines() if "concept" in it)
    assert '"weigth" is not a built-in concept' in warning and 'did you mean "weight"?' in warning


@pytest.mark.browser
def test_the_report_of_a_description_draws_its_curves_and_tables(careveil, tmp_path):
    playwright, chromium = need_module("playwright.sync_api"), shutil.which("chromium")
    need(chromium, "Chromium")
    printed = careveil(
        "simulate s.yaml --site t.csv --out m --epsilon none --learner statistics --report r.html"
    ).stdout
    assert "<b>IV, share without the event by month: 12: not estimable" in printed
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto((tmp_path / "r.html").as_uri(), timeout=120_000)
        playwright.expect(page.locator("#exact .legendtext")).to_have_count(4, timeout=120_000)
        assert page.locator("#exact .legendtext").first.text_content() == "all (600)"
        assert "stage = <b>IV, N = 0" in page.locator("thead th").all_inner_texts()
        assert "ROC" not in page.inner_text("main")


@pytest.fixture
def by_seven_arms(careveil, tmp_path):
    arms = pl.format("Treatment {}", pl.int_range(600) % 7)
    pl.read_csv("t.csv").with_columns(arm=arms).write_csv("t.csv")
    draft = careveil("study init t.csv --target status --time os_months").stdout
    (tmp_path / "s.yaml").write_text(draft + "learner: {name: statistics, by: arm}\n")
    return "simulate s.yaml --site t.csv --out m --epsilon none"


def test_a_narrow_terminal_gets_every_cell_of_table_one_in_blocks(careveil, by_seven_arms, monkeypatch):
    def printed(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        return careveil(by_seven_arms).stdout.partition("in months\n")[2].partition("N counts rows")[0]

    def cells(text):
        found = defaultdict(list)
        for title, *others in (re.split(" {2,}", line) for line in text.splitlines() if line):
            found[title] += others
        return found

    whole, narrow = printed(1000), printed(80)
    assert "\n\n" not in whole and max(map(len, narrow.splitlines())) <= 80
    assert cells(narrow) == cells(whole)
    assert cells(narrow)["N"] == ["600", *["86"] * 5, *["85"] * 2]


@pytest.mark.browser
@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("print", 718)])
def test_a_report_fits_its_tables_to_a_screen_and_to_a4(careveil, by_seven_arms, tmp_path, media, width):
    playwright, chromium = need_module("playwright.sync_api"), shutil.which("chromium")
    need(chromium, "Chromium")
    careveil(f"{by_seven_arms} --report r.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": width, "height": 900})
        page.emulate_media(media=media)
        page.goto((tmp_path / "r.html").as_uri(), timeout=120_000)
        assert not page.locator(".scroll").evaluate_all("all => all.some(it => it.scrollWidth > it.clientWidth)")
        table = page.get_by_role("group", name="Table 1", exact=True)
        assert table.locator("tbody tr:first-child td").all_inner_texts() == ["600", *["86"] * 5, *["85"] * 2]
        heights = [row.bounding_box()["height"] for row in table.locator("tbody tr").all()]
        assert max(heights) < 1.2 * min(heights)
