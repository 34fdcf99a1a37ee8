"""Showing what a run or a simulation found."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from careveil.wording import (
    clipping_of,
    counts_in_words,
    described_groups,
    estimates_in_words,
    ignored_in_words,
    in_blocks,
    in_words,
    performance_lines,
    summary_of,
    update_in_words,
    with_interval,
)
from careveil_cli.terminal import cell, print_table


def decimals(figure: float | None) -> str | None:
    return None if figure is None else f"{figure:.3f}"


def print_figures(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In blocks of columns if the terminal is too narrow for the table. A file or a pipe gets it whole."""
    width = shutil.get_terminal_size(fallback=(sys.maxsize, 0)).columns
    titles, *lines = ([cell(value) for value in line] for line in (header, *rows))
    for number, block in enumerate(in_blocks(titles, lines, width)):
        if number:
            click.echo()
        print_table(block[0], block[1:])


def show_meanings(meanings: Mapping[str, Mapping[str, object]]) -> None:
    for target, meaning in meanings.items():
        click.echo(cell(in_words(target, meaning)))


def show_results(results: Mapping[str, Any], *, statistics: bool = False) -> None:
    """Print any curves and validation figures, and on request the cohort's statistics."""
    show_meanings(results.get("targets", {}))
    if "update" in results:
        click.echo(f"The model was {update_in_words(results['update'])}. These figures are of its last full fit.")
    if "caution" in results:
        click.echo(results["caution"])
    for name, why in results.get("untrained", {}).items():
        click.echo(f"Too few patients to learn {name}: {why}.")
    if "ignored" in results:
        click.echo(cell(ignored_in_words(results["ignored"])))
    for line in counts_in_words(results):
        click.echo(cell(line))
    if "coefficients" in results:
        _show_coefficients(results)
    if "table1" in results:
        _show_table_one(results)
    elif statistics and "statistics" in results:
        for line in _description(results["statistics"]):
            click.echo(cell(line))
    for name, curve in results.get("curves", {}).items():
        for line in (*_curves(name, curve), *estimates_in_words(name, curve)):
            click.echo(cell(line))
    for name, found in results.get("performance", {}).items():
        _show_performance(name, found, by_when(results, name, found))
    for name, found in results.get("validation", {}).items():
        rows = (
            "held-out patients (± is the privacy noise)" if "noise" in found else f"{found['rows']:,.0f} held-out rows"
        )
        when = f",{by_when(results, name, found)} and weighted for censoring" if "days" in found else ""
        click.echo(f"{name}, on {rows}{when}:")
        for figure, value in found["model"].items():
            if isinstance(value, float):
                dummy = found["dummy"][figure]
                noise = f" ± {found['noise'][figure]:.3f}" if "noise" in found else ""
                click.echo(f"  {figure} {value:.3f}{noise}" + ("" if dummy is None else f" (dummy {dummy:.3f})"))


def by_when(results: Mapping[str, Any], target: str, found: Mapping[str, Any]) -> str:
    from careveil.study.variables import time_in_words

    return f" by {time_in_words(found['days'], results.get('targets', {}).get(target))}" if found.get("days") else ""


def _show_performance(name: str, found: Mapping[str, Any], when: str) -> None:
    noise = "allow for the privacy noise" if found["noised"] else "have no privacy noise, and are outside any guarantee"
    click.echo(cell(f"{name}{when}, {found['method']} validation. Figures and their 95% intervals {noise}."))
    print_figures(*performance_lines(found))
    for it in (found["overall"] or {}).get("net_benefit", ()):
        if it["threshold"] in (0.05, 0.1, 0.2, 0.3, 0.5):
            figures = f"{with_interval(it)}; of treating all, {it['treat_all']:.3f}"
            click.echo(f"Net benefit of treating from a risk of {it['threshold']:.0%}: {figures}")


def _show_table_one(results: Mapping[str, Any]) -> None:
    from careveil.learners.stages.table_one import table_one_lines

    print_figures(*table_one_lines(results["table1"]))
    if least := results["table1"]["withheld_below"]:
        click.echo(f"N counts rows. A dash is a cell under {least}, or one from which such a cell could be worked out.")
    elif variables := results["table1"]["columns"][0]["variables"]:
        noise = next(iter(variables.values()))["count_noise"]
        click.echo(f"Each count has privacy noise of about ± {noise:.0f}. --json has the noise of every figure.")
    for name, clipped in results["statistics"]["clipped"].items():
        click.echo(cell(clipping_of(name, clipped)))


def _show_coefficients(results: Mapping[str, Any]) -> None:
    from careveil.api.report.frames import frames_of
    from careveil.api.report.printing import regression_tables

    for table in regression_tables(results, frames_of(results, None), ""):
        click.echo(cell(f"{table.title}. {table.note}"))
        print_figures(table.header, table.rows)
    for fit in results["regression"].values():
        for note in fit.get("notes", ()):
            click.echo(cell(note))


def _description(found: Mapping[str, Any]) -> Iterator[str]:
    for title, group in described_groups(found):
        size = f"N = {group['rows']:,}" if "rows" in group else f"N = about {group['patients']:,}"
        yield f"{title}, {size}:" + " not estimable" * (group["columns"] is None)
        for name, column in (group["columns"] or {}).items():
            share = found.get("shares", {}).get(name)
            yield f"  {share or name}: {summary_of(column, share=bool(share))}"
    for name, clipped in found.get("clipped", {}).items():
        yield clipping_of(name, clipped)
    if "clipped" in found and "patients" in found:
        yield "Values outside the study's ranges are clipped to them, and the noise hides a few such values."


def _curves(name: str, curve: Mapping[str, Any]) -> Iterator[str]:
    unit, curves = (
        curve.get("time_unit", "days").removesuffix("s"),
        [("all", curve["survival"]), *curve["groups"].items()],
    )
    for group, shares in curves:
        points = zip(curve.get("times", curve["days"]), shares, strict=True)
        listed = ", ".join(f"{time}: {decimals(share) or 'not estimable'}" for time, share in points)
        yield f"{name}, {group}, share without the event by {unit}: {listed}"
    if any(None in shares for _, shares in curves):
        yield "Not estimable: nobody is known to have been followed that long. No risk by then is known."
