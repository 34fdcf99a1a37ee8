"""A run's results in words, for the terminal and for reports."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def in_words(target: str, meaning: Mapping[str, object]) -> str:
    """One of `Study.meanings` as a sentence."""
    if "positive" in meaning:
        return f"{target}: the positive class is {meaning['positive']}"
    within = f", within {meaning['horizon_days']} days" if "horizon_days" in meaning else ""
    return f"{target}: the event is {meaning['event']}{within}, and time is in {meaning['time_unit']}"


def count_in_words(count: int | None) -> str:
    return "withheld" if count is None else f"{count:,}"


def counts_in_words(results: Mapping[str, Any]) -> Iterator[str]:
    """The steps of any flow diagram, and then what a count found."""
    for step in results.get("flow", ()):
        noise = f" ± {step['noise']:.0f}" * bool(step["noise"])
        excluded = "" if step["excluded"] is None else f" ({step['excluded']:,} excluded)"
        left = "withheld" if step["patients"] is None else f"{step['patients']:,}{noise} patients"
        yield f"{step['step']}: {left}{excluded}"
    for key, title in (("events", "Events of"), ("missing", "Missing")):
        for name, it in results.get("count", {}).get(key, {}).items():
            interval = f" (95% interval {it['low']:,} to {it['high']:,})" if it["low"] != it["high"] else ""
            yield f"{title} {name}: " + count_in_words(it["count"]) + interval


def estimates_in_words(name: str, curve: Mapping[str, Any]) -> Iterator[str]:
    """What a description adds to a curve's shares: bands, numbers at risk, medians, competing risks and the test."""
    unit = curve.get("time_unit", "days")
    for it in curve.get("estimates", ()):
        if not any(share is not None for share in it["survival"]):
            continue
        title = f"{name}, {it['group'] or 'all'}"
        median = {key: "not reached" if at is None else f"{at:.4g}" for key, at in it["median"].items()}
        interval = " ({low} to {high})".format_map(median) * (it["median"]["low"] is not None)
        counts = ", ".join(
            f"{key} withheld" if it[key] is None else f"{it[key]:,} {key}" for key in ("patients", "events")
        )
        yield f"{title}: {counts} in {curve['times'][-1]:g} {unit}, median {median['estimate']}{interval}"
        yield "  at risk: " + ", ".join(map(count_in_words, it["at_risk"]))
        bands = zip(it["low"], it["high"], strict=True)
        yield "  95% band: " + ", ".join(f"{low:.3f} to {high:.3f}" for low, high in bands if low is not None)
        for key in ("incidence", "competing_incidence") if curve["competing"] else ():
            points = (dict(zip(it[key], each, strict=True)) for each in zip(*it[key].values(), strict=True))
            of = name if key == "incidence" else " or ".join(curve["competing"]) + " first"
            yield f"  cumulative incidence of {of}: " + ", ".join(map(with_interval, points))
    if test := curve.get("log_rank"):
        figures = f"chi-squared {test['chi2']:.2f}, df {test['df']}, p {test['p']:.2g}"
        yield f"{name}, log-rank test by {curve['by']}: {figures}"


FIGURE_TITLES = {
    "auc": "AUC",
    "c_index": "C-index",
    "r2": "R²",
    "rmse": "RMSE",
    "calibration_slope": "Calibration slope",
    "observed_expected": "Observed / expected",
}


def performance_lines(found: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The header and lines of one target's `performance`: everyone, each site and each subgroup."""
    groups = {f"{found['by']} = {name}": figures for name, figures in found["groups"].items()}
    lines = [("All", found["overall"]), *found["sites"].items(), *groups.items()]
    given = {name for _, figures in lines for name in figures or ()}
    counts, shown = [it for it in ("patients", "events") if it in given], [it for it in FIGURE_TITLES if it in given]

    def cells(figures: Mapping[str, Any] | None) -> list[str]:
        if figures is None:
            return ["too few", *["-"] * (len(counts + shown) - 1)]
        return [*(f"{figures[it]:,}" for it in counts), *(with_interval(figures[it]) for it in shown)]

    header = ["", *map(str.capitalize, counts or ["patients"]), *(FIGURE_TITLES[it] for it in shown)]
    return header, [[title, *cells(figures)] for title, figures in lines]


def in_blocks(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> list[list[list[str]]]:
    """A table cut between its columns, so that each block fits `width` characters with two between columns.

    A block is its header and then its rows. It repeats the first column, and has one other even if that does not fit.
    """
    lines = [header, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    blocks, used = [list[int]()], first
    for column, own in enumerate(widths, 1):
        if blocks[-1] and used + 2 + own > width:
            blocks.append([])
            used = first
        blocks[-1].append(column)
        used += 2 + own
    return [[[line[column] for column in (0, *block)] for line in lines] for block in blocks]


def with_interval(found: Mapping[str, Any] | None) -> str:
    if found is None or found["estimate"] is None:
        return "not estimable"
    return f"{found['estimate']:.3f} ({found['low']:.3f} to {found['high']:.3f})"


def described_groups(statistics: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Everyone, and then each group, by its title."""
    groups = [(f"{statistics['by']} = {name}", group) for name, group in statistics.get("groups", {}).items()]
    rest = [(f"{statistics['by']} missing", statistics["ungrouped"])] if "ungrouped" in statistics else []
    return [("all", statistics), *groups, *rest]


def summary_of(column: Mapping[str, Any], *, share: bool) -> str:
    """One column's figures. After ± comes the deviation of the privacy noise."""
    missing = "missing withheld" if column["missing"] is None else f"missing {column['missing']:.0%}"
    if column["mean"] is None or column["missing"] == 1:
        return f"not estimable, {missing}"
    if share:
        noise = f" ± {column['mean_noise']:.1%}" * bool(column["mean_noise"])
        return f"{column['mean']:.1%}{noise}, {missing}"
    noise = f" ± {column['mean_noise']:.2g}" * bool(column["mean_noise"])
    spread = "not estimable" if column["sd"] is None else f"{column['sd']:.3g}"
    return f"mean {column['mean']:.4g}{noise}, sd {spread}, {missing}"


def clipping_of(name: str, clipped: Mapping[str, Any]) -> str:
    low, high = clipped["range"]
    count = f"{clipped['values']:,} value{'s' * (clipped['values'] > 1)}"
    return f"{name}: {count} clipped to [{low:g}, {high:g}]. Its mean and sd are those of the clipped values."


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."


def ignored_in_words(columns: Sequence[str]) -> str:
    named = ", ".join(columns[:10]) + f" and {len(columns) - 10} more" * (len(columns) > 10)
    return f"The model ignores the values of these columns, in which too few patients differed: {named}."


def update_in_words(update: Mapping[str, Any]) -> str:
    return f"updated with about {update['patients']:,} new patients, give or take {update['patients_noise']:,.0f}"
