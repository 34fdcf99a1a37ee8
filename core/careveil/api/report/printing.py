"""A run's tables as a paper prints them, and its model's equation."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from statistics import pstdev
from typing import Any

import polars as pl

from careveil.api.report.frames import MEASURES, Results, Row, group_title
from careveil.study.variables import time_in_words
from careveil.wording import described_groups, in_blocks, summary_of

Frames = Mapping[str, pl.DataFrame]

_DASH = "\N{EN DASH}"
_MOST_TERMS = 60
_PAGE_WIDTH = 135
"""The characters that fit across a report, on a screen and in its smaller type on paper."""
_MERELY_YES = ("1", "1.0", "yes", "true")
_NOISED_TABLE_ONE = (
    "Every figure has privacy noise, so counts need not add up. A dash cannot be told from that noise, which can also "
    "hide a few missing values where none are listed."
)
_LEFT_SIDES = {
    "linear": "{}",
    "identity": "{}",
    "logistic": "log-odds of {}",
    "poisson": "log({})",
    "log": "log({})",
    "cox": "log(hazard of {} / baseline hazard)",
    "cloglog": "log(-log(1 - risk of {}))",
}


@dataclass(frozen=True)
class PrintedTable:
    frame: str
    """The name of the frame that has its figures in full."""
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    @property
    def blocks(self) -> list[list[list[str]]]:
        return in_blocks(self.header, self.rows, _PAGE_WIDTH)


def printed_tables(results: Results, frames: Frames, *, private: bool) -> Iterator[PrintedTable]:
    noise = " Intervals allow for the privacy noise." * private
    if "flow" in frames:
        steps = frames["flow"].to_dicts()
        rows = [[it["step"], _count(it["patients"], it["noise"]), _count(it["excluded"])] for it in steps]
        note = "After ± comes the standard deviation of the privacy noise." * private
        if any(it["patients"] is None for it in steps):
            note = "A dash is withheld, since a group of under 10 patients would follow from it."
        if "flow" not in results:
            note = "The count has privacy noise. " * private + "Only a study with criteria counts those left out."
        yield PrintedTable("flow", "Patients", ["Step", "Patients", "Excluded"], rows, note)
    if "count" in frames:
        rows = [
            [it["what"].capitalize() + f": {it['variable']}" * bool(it["variable"]), _count_within(it)]
            for it in frames["count"].to_dicts()
        ]
        yield PrintedTable("count", "Feasibility", ["", "Count" + " (95% CI)" * private], rows)
    if "table1" in frames:
        from careveil.learners.stages.table_one import table_one_lines

        least = results["table1"]["withheld_below"]
        note = f"N counts rows. Cells under {least} are withheld." if least else _NOISED_TABLE_ONE
        yield PrintedTable("table1", "Table 1", *table_one_lines(results["table1"]), note)
    if "cohort" in frames and frames["cohort"].height <= 5 * _MOST_TERMS:
        cells = (
            (it["variable"], it["group"], summary_of(it, share=it["is_share"])) for it in frames["cohort"].to_dicts()
        )
        note = "After ± comes the standard deviation of the privacy noise." * private
        yield PrintedTable("cohort", "Table 1, in brief", *_crossed("Variable", cells), note)
    yield from regression_tables(results, frames, noise)
    yield from _shapes(frames)
    yield from _curves(results, frames, noise)
    yield from _judgements(results, frames, noise)


def regression_tables(results: Results, frames: Frames, noise: str) -> Iterator[PrintedTable]:
    for target, terms in parts_of(frames, "coefficients", "target"):
        fit = results["regression"][target]
        rows = [
            [
                it["term"],
                _DASH if it["term"] == "intercept" else _within(it["effect"], it["effect_low"], it["effect_high"]),
                _number(it["estimate"]),
                _number(it["se"]),
            ]
            for it in terms
        ]
        header = ["Term", f"{fit['measure'].capitalize()} (95% CI)", "Coefficient", "Standard error"]
        references = ", ".join(f"{feature}={level}" for feature, level in fit["reference"].items())
        note = "For one unit of each feature." + f" Reference categories: {references}." * bool(references) + noise
        yield PrintedTable("coefficients", f"Coefficients for {target}", header, rows, note)
    for target, tests in parts_of(frames, "proportional_hazards", "target"):
        rows = [[it["term"], _number(it["chi2"]), _count(it["df"]), _p(it["p"])] for it in tests]
        title, note = f"Proportional hazards for {target}", "A small p says that an effect changes with time."
        yield PrintedTable("proportional_hazards", title, ["Term", "Chi-squared", "df", "p"], rows, note)


def described_table(title: str, statistics: Results) -> PrintedTable:
    """Each column's summary, for everyone and for each group."""

    def summary(name: str, columns: Results | None) -> str:
        if columns is None:
            return "not estimable"
        return summary_of(columns[name], share=name in statistics["shares"]) if name in columns else ""

    groups = described_groups(statistics)
    sizes = (f"{title}, N = {it['rows'] if 'rows' in it else 'about ' + str(it['patients'])}" for title, it in groups)
    rows = [
        [statistics["shares"].get(name, name), *(summary(name, it["columns"]) for _, it in groups)]
        for name in statistics["columns"] or ()
    ]
    return PrintedTable("cohort", title, ["Variable", *sizes], rows)


def _shapes(frames: Frames) -> Iterator[PrintedTable]:
    for output, points in parts_of(frames, "shapes", "output"):
        rows = [
            [feature, *(_number(end(it["effect"] for it in own), "z.2f") for end in (min, max))]
            for feature, own in strongest_first(points)
        ]
        note = f"Each is a {points[0]['unit']} against the average patient. These are made for prediction, and have no"
        note += " intervals: a small bend may be noise."
        yield PrintedTable("shapes", f"What each feature adds to {output}", ["Feature", "From", "To"], rows, note)


def strongest_first(points: list[Row]) -> list[tuple[str, list[Row]]]:
    """Each feature's points of one output's shapes."""
    features = [(name, list(own)) for name, own in groupby(points, lambda it: str(it["feature"]))]
    return sorted(features, key=lambda each: -pstdev(it["effect"] for it in each[1]))


def event_title(results: Results, target: str) -> str:
    """The target with its event, where its name does not say what happened: `status = Dead`, but `death`."""
    event = str(results.get("targets", {}).get(target, {}).get("event", target))
    return target if event.lower() in (target.lower(), *_MERELY_YES) else f"{target} = {event}"


def _curves(results: Results, frames: Frames, noise: str) -> Iterator[PrintedTable]:
    for target, points in parts_of(frames, "curves", "target"):
        event = event_title(results, target)
        unit, banded = points[0]["unit"].capitalize(), any(it["low"] is not None for it in points)
        note = "A dash is a figure that is withheld or cannot be estimated." + noise * banded
        shares = ((it["time"], group_title(it), _within(it["survival"], it["low"], it["high"], ".3f")) for it in points)
        title = f"Share free of {event}" + " (95% CI)" * banded
        yield PrintedTable("curves", title, *_crossed(unit, shares), note)
        at_risk = ((group_title(it), it["time"], _count(it["at_risk"])) for it in points)
        yield PrintedTable("curves", f"Number at risk of {event}", *_crossed(unit, at_risk))
        if any(it.get("incidence") is not None for it in points):
            cells = (
                (
                    it["time"],
                    group_title(it),
                    _within(it["incidence"], it["incidence_low"], it["incidence_high"], ".3f"),
                )
                for it in points
            )
            note = f"With {', '.join(results['curves'][target]['competing'])} as a competing risk."
            yield PrintedTable("curves", f"Cumulative incidence of {event} (95% CI)", *_crossed(unit, cells), note)
    for target, groups in parts_of(frames, "medians", "target"):
        rows = [[group_title(it), _count(it["patients"]), _count(it["events"]), _median(it)] for it in groups]
        test = results["curves"][target].get("log_rank")
        note = f"Up to {results['curves'][target]['times'][-1]:g} {groups[0]['unit']}."
        if test:
            note += f" Log-rank test: chi-squared {_number(test['chi2'])} on {test['df']} df, p {_p(test['p'])}."
        header = ["Group", "Patients", "Events", f"Median {groups[0]['unit']} (95% CI)"]
        yield PrintedTable("medians", f"Time to {event_title(results, target)}", header, rows, note)


def _judgements(results: Results, frames: Frames, noise: str) -> Iterator[PrintedTable]:
    meanings = results.get("targets", {})
    for target, figures in parts_of(frames, "performance", "target"):
        found = results["performance"][target]
        cells = [(key.capitalize(), it["subset"], _count(it[key])) for key in ("patients", "events") for it in figures]
        cells += [
            (MEASURES[it["measure"]], it["subset"], _within(it["estimate"], it["low"], it["high"]))
            for it in figures
            if it["measure"]
        ]
        when = f" At {time_in_words(found['days'], meanings.get(target))}." if found["days"] else ""
        note = f"Validation: {found['method']}.{when}{noise}"
        yield PrintedTable("performance", f"Performance for {target} (95% CI)", *_crossed("Measure", cells), note)
    for target, figures in parts_of(frames, "validation", "target"):
        rows = [
            [
                MEASURES[it["measure"]],
                _number(it["estimate"], ".3f") + (f" ± {it['noise']:.3f}" if it["noise"] else ""),
                _number(it["dummy"], ".3f"),
            ]
            for it in figures
        ]
        first, private = figures[0], "noise" in results["validation"][target]
        note = f"On about {first['held_out']:,} patients" if private else f"On {first['held_out']:,} rows"
        note += f", at {time_in_words(first['days'], meanings.get(target))}" if first["days"] else ""
        note += ". The dummy always predicts the average."
        note += " After ± comes the standard deviation of the privacy noise alone." * private
        yield PrintedTable("validation", f"Held-out patients, for {target}", ["Measure", "Model", "Dummy"], rows, note)


def equations(results: Results, frames: Frames) -> Iterator[str]:
    """Of a model that is a weighted sum, and short enough to read."""
    sums = [
        (_LEFT_SIDES[results["regression"][target]["family"]].format(target), terms, "estimate")
        for target, terms in parts_of(frames, "coefficients", "target")
    ]
    sums += [
        (_LEFT_SIDES.get(terms[0]["link"], "score of {}").format(output), terms, "weight")
        for output, terms in parts_of(frames, "weights", "output")
    ]
    for left, terms, key in sums:
        if len(terms) <= _MOST_TERMS and all(it[key] is not None for it in terms):
            right = " ".join(
                f"{'-' if it[key] < 0 else '+'} {abs(it[key]):.4g}"
                + f" \N{MULTIPLICATION SIGN} [{it['term']}]" * (it["term"] != "intercept")
                for it in terms
            )
            yield f"{left} = {right.removeprefix('+ ')}"


def parts_of(frames: Frames, name: str, by: str) -> Iterator[tuple[str, list[Row]]]:
    """That frame's rows for each value of a column, if there is such a frame."""
    for part in frames[name].partition_by(by) if name in frames else ():
        yield part[by][0], part.to_dicts()


def _crossed(corner: str, cells: Iterable[tuple[Any, Any, str]]) -> tuple[list[str], list[list[str]]]:
    found = {(str(row), str(column)): text for row, column, text in cells}
    rows, columns = (list(dict.fromkeys(place[side] for place in found)) for side in (0, 1))
    return [corner, *columns], [[row, *(found.get((row, column), _DASH) for column in columns)] for row in rows]


def _number(value: float | None, form: str = "") -> str:
    if value is None:
        return _DASH
    return format(value, form or (",.0f" if 100 <= abs(value) < 1e9 else "#.3g"))


def _count(value: float | None, noise: float | None = None) -> str:
    return _number(value, ",.0f") + (f" ± {noise:.0f}" if noise else "")


def _count_within(row: Row) -> str:
    if row["count"] is None:
        return "withheld"
    return _count(row["count"]) if row["low"] == row["high"] else _within(row["count"], row["low"], row["high"], ",.0f")


def _within(estimate: float | None, low: float | None, high: float | None, form: str = "") -> str:
    if estimate is None or low is None or high is None:
        return _number(estimate, form)
    # A ratio for one unit of a wide feature lies close to 1, and its ends must still differ.
    telling = (f"#.{digits}g" for digits in range(3, 9) if f"{low:.{digits - 1}g}" != f"{high:.{digits - 1}g}")
    form = form or ("" if _number(low) != _number(estimate) != _number(high) else next(telling, ""))
    return f"{_number(estimate, form)} ({_number(low, form)} to {_number(high, form)})"


def _median(row: Row) -> str:
    estimate, low, high = (
        "not reached" if row[key] is None else _number(row[key]) for key in ("estimate", "low", "high")
    )
    return estimate if row["low"] is None and row["high"] is None else f"{estimate} ({low} to {high})"


def _p(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else _number(value, ".3f")
