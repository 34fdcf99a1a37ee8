"""A report as HTML, with its script and styles inside it."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.colors import qualitative
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from careveil.api.report.charts import charts, laid_out, plain_text
from careveil.api.report.comparison import Comparison
from careveil.api.report.findings import RunFindings
from careveil.api.report.frames import MEASURES
from careveil.api.report.methods import LEFT_TO_AUTHORS
from careveil.api.report.printing import described_table
from careveil.features import Matrix
from careveil.federation.simulation import participants, pooled, simulate_run
from careveil.federation.stages import Rows
from careveil.learners.plans import plan_for
from careveil.learners.stages.groups import Groups
from careveil.learners.survival import kaplan_meier
from careveil.study import Privacy, Study, amended
from careveil.study.variables import DAYS_IN, time_in_words
from careveil.tables import to_csv
from careveil.wording import clipping_of, count_in_words, in_words


def describe(study: Study, matrices: Sequence[Matrix]) -> dict[str, Any]:
    """The `results` of an exact and of a private run by their titles, the `guarantee`, and each event's `charts`."""
    exact, private = (
        plan_for(amended(study, learner={"holdout": 0}, privacy={"aggregation": "masked", **privacy}))
        for privacy in ({"epsilon": None, "input_noise": None}, {"epsilon": study.privacy.epsilon or Privacy().epsilon})
    )
    true, noised = (simulate_run(participants(plan, matrices)).results for plan in (exact, private))
    rows = pooled(exact, matrices, [np.zeros(len(each.x), dtype=bool) for each in matrices]).training
    return {
        "results": {"Exact": true, f"Private, epsilon {private.epsilon:.3g}": noised},
        "guarantee": private.guarantee,
        "charts": {name: _chart(study, name, rows, curve) for name, curve in noised.get("curves", {}).items()},
    }


def _chart(study: Study, name: str, rows: Rows, noised: dict[str, Any]) -> dict[str, Any]:
    """Each group's exact curve, which ends with its follow-up, and its private estimates as points."""
    target, number, figure = study.targets[name], list(study.targets).index(name), Figure()
    unit, seen, time = target.time_unit or "days", rows.y[:, number], rows.time[:, number]
    for index, (group, members, points) in enumerate(_groups(study, rows, noised)):
        if not (members := members & ~np.isnan(seen)).any():
            continue
        days, shares = kaplan_meier(seen[members], time[members])
        colour = qualitative.D3[(index - 1) % len(qualitative.D3)] if index else "#444"
        figure.add_scatter(
            x=[0, *(days / DAYS_IN[unit]).tolist()],
            y=[1, *shares.tolist()],
            name=f"{plain_text(group)} ({members.sum():,})",
            line={"color": colour, "shape": "hv"},
            mode="lines",
            legendgroup=str(index),
        )
        marker = {"color": colour, "size": 9, "symbol": "circle-open"}
        figure.add_scatter(
            x=[time for time, point in zip(target.times or (), points, strict=True) if point is not None],
            y=[point for point in points if point is not None],
            marker=marker,
            mode="markers",
            showlegend=False,
            legendgroup=str(index),
        )
    laid_out(
        figure,
        "Kaplan-Meier curves, with the private estimates as circles",
        unit.capitalize(),
        "Share without the event",
    )
    return dict(figure.update_yaxes(range=[0, 1.03]).update_xaxes(rangemode="tozero").to_plotly_json())


def _groups(study: Study, rows: Rows, noised: dict[str, Any]) -> Iterator[tuple[str, Any, list[float | None]]]:
    groups = Groups(study, study.learner.by)
    yield "all", np.ones(len(rows.x), dtype=bool), noised["survival"]
    for number, name in enumerate(groups.names):
        yield name, groups.of(rows.x) == number, noised["groups"][name]


def _compared(comparison: Comparison) -> dict[str, Any]:
    figures, meanings = comparison.figures, comparison.study.meanings
    targets = [
        {
            "title": target.label or name,
            "meaning": in_words(name, meanings[name]) if name in meanings else None,
            "time": (days := figures[0][name].get("days")) and time_in_words(days, meanings.get(name)),
            "rows": figures[0][name]["rows"],
            "columns": {key: label for key, label in MEASURES.items() if key in figures[0][name]["model"]},
            "lines": [
                *(
                    (each.name, each.way, found[name]["model"])
                    for each, found in zip(comparison.trained, figures, strict=True)
                ),
                ("Dummy: always the average", "dummy", figures[0][name]["dummy"]),
            ],
            "charts": [chart.to_plotly_json() for chart in charts(comparison, number)],
        }
        for number, (name, target) in enumerate(comparison.study.targets.items())
        if name in figures[0]
    ]
    return {"comparison": comparison, "targets": targets}


def render(*runs: RunFindings, beside: Comparison | Sequence[Matrix] | None = None) -> str:
    """The report of one run, or of the several behind one paper.

    Only a simulation has something `beside` what it released: a comparison, or the rows for an exact description.
    """
    # A paper is about its model, and not about the count that came first.
    leading = min(runs, key=lambda run: (not run.study.title, run.model is None, "count" in run.record.results))
    study, template, values = leading.study, "report.html", {}
    if isinstance(beside, Comparison):
        template, values = "comparison.html", _compared(beside)
    elif beside:
        wording = {each.__name__: each for each in (clipping_of, count_in_words, described_table, in_words)}
        template, values = "description.html", describe(study, beside) | wording
    page = _templates().get_template(template)
    return page.render(study=study, runs=runs, left_to_authors=LEFT_TO_AUTHORS, plotly=get_plotlyjs(), **values)


def summary(run: RunFindings) -> str:
    """Its tables as a piece of HTML with no script."""
    return str(_templates().get_template("findings.html").module.summary(run))  # type: ignore[attr-defined]


@cache
def _templates() -> Environment:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["csv_address"] = lambda frame: f"data:text/csv;base64,{b64encode(to_csv(frame).encode()).decode()}"
    return pages
