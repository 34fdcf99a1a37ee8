"""Drafting and checking a study, and simulating it on local tables."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from careveil.errors import InputError
from careveil.learner_registry import LEARNERS, learner_named
from careveil_cli.results import by_when, decimals, print_figures, show_meanings, show_results
from careveil_cli.terminal import (
    FILE,
    FILE_OR_FOLDER,
    NEW_DIRECTORY,
    NEW_FILE,
    STUDY_FILE,
    print_table,
    progress,
    say,
    spelling_options,
)

if TYPE_CHECKING:
    from careveil.api.simulating import Simulation
    from careveil.features import Matrix
    from careveil.study import Study
    from careveil.study.variables import TimeUnit


_MAX_NOTES = 20


@click.command()
@click.argument("paths", metavar="TABLE...", type=FILE, nargs=-1, required=True)
@click.option(
    "--target", "targets", metavar="COLUMN", multiple=True, required=True, help="What to predict; repeatable."
)
@click.option("--name", help="The study's name, and so its model's.  [default: the first table's]")
@click.option("--id", "id_column", metavar="COLUMN", help="The column that tells patients apart.")
@click.option("--above", type=float, help="Predict whether the target is greater than this.")
@click.option("--as-number", is_flag=True, help="The target is a number, even if it has few values.")
@click.option("--time", "time_column", metavar="COLUMN", help="The target is an event, after this much follow-up.")
@click.option(
    "--time-unit",
    type=click.Choice(["days", "weeks", "months", "years"], case_sensitive=False),
    help="What --time or --date counts, if the column does not say.",
)
@click.option(
    "--positive",
    "--event",
    "positive",
    metavar="VALUE",
    multiple=True,
    help="The target's positive class or event, if its values do not say; repeatable.",
)
@click.option("--date", "date_column", metavar="COLUMN", help="Each row is a visit at this time; predict a later one.")
@click.option("--horizon", metavar="DAYS", type=click.IntRange(1, 50_000), help="With --date: how much later.")
@click.option(
    "--days-per-unit",
    metavar="DAYS",
    type=click.FloatRange(0, 366, min_open=True),
    help="If --date counts cycles: the days in one.",
)
@click.option("--leave-out", metavar="COLUMN", multiple=True, help="A column that is no feature; repeatable.")
def study_init(
    paths: tuple[Path, ...],
    targets: tuple[str, ...],
    name: str | None,
    id_column: str | None,
    above: float | None,
    as_number: bool,
    time_column: str | None,
    time_unit: "TimeUnit | None",
    positive: tuple[str, ...],
    date_column: str | None,
    horizon: int | None,
    days_per_unit: float | None,
    leave_out: tuple[str, ...],
) -> None:
    """Draft a study that fits every TABLE, as YAML on standard output.

    Without a header, a COLUMN is a number from 1.
    """
    from careveil import tables
    from careveil.drafting import VisitColumns, draft_study, pooled

    if bool(date_column) != bool(horizon) or (days_per_unit and not date_column):
        raise click.UsageError("to predict a later visit, give both --date and --horizon")
    if date_column and time_column:
        raise click.UsageError("--time needs one row a patient, and --date one row a visit; keep one")
    if time_unit and (days_per_unit or not (date_column or time_column)):
        raise click.UsageError("--time-unit goes with --time, or with --date in place of --days-per-unit")
    frames = {str(path): tables.read_table(path) for path in paths}
    needed = [*targets, *filter(None, (time_column, date_column))]
    frame, notes = pooled(frames, needed, id_column) if len(frames) > 1 else (frames[str(paths[0])], [])
    if len(frames) > 1:
        # A column that some table lacks is left out already.
        leave_out = tuple(
            it
            for it in leave_out
            if tables.find_column(frame, it) or not any(tables.find_column(each, it) for each in frames.values())
        )
    with tables.about(", ".join(frames)):
        draft = draft_study(
            frame,
            name or Path(paths[0].name.removesuffix(".gz")).stem,
            targets,
            id_column=id_column,
            time_column=time_column,
            time_unit=time_unit,
            positive=positive,
            above=above,
            as_number=as_number,
            leave_out=leave_out,
            visits=VisitColumns(date_column, horizon, days_per_unit) if date_column and horizon else None,
        )
    click.echo(draft.text.encode(), nl=False)
    notes += draft.notes
    say(*notes[:_MAX_NOTES])
    if len(notes) > _MAX_NOTES:
        say(f"and {len(notes) - _MAX_NOTES:,} more: see the comments in the draft")


@click.command()
@click.argument("source", metavar="STUDY")
@click.argument("paths", metavar="[TABLE]...", type=FILE, nargs=-1)
@click.option(
    "--patients",
    metavar="N",
    type=click.IntRange(10, 10**9),
    help="For glm and cox: tell how wide the intervals would be with this many patients in all.",
)
@click.option("--sites", metavar="N", type=int, help="How many sites would take part.  [default: 3, or the least]")
@click.option(
    "--events",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.3,
    show_default=True,
    help="With --patients and no TABLE: the share who have the event.",
)
@spelling_options
def study_check(
    source: str, paths: tuple[Path, ...], patients: int | None, sites: int | None, events: float, **spelling: Any
) -> None:
    """Check STUDY, and how each TABLE fits it.

    It also says what a run costs. STUDY is a file, or the name of a ready study.
    """
    from difflib import get_close_matches

    from careveil.aggregation import MAX_SITES
    from careveil.api.forecasting import cost_in_words, expected_reach
    from careveil.concepts import catalogue
    from careveil.learners.plans import plan_for
    from careveil.study import read_study
    from careveil.study.coding import check_coding

    study = read_study(source)
    check_coding(study)
    plan = plan_for(study)
    plan.check_for_hospitals()
    sites = max(3, plan.least_sites) if sites is None else sites
    if not plan.least_sites <= sites <= MAX_SITES:
        raise InputError(f"{study.name} takes {plan.least_sites} to {MAX_SITES} sites, and not {sites}")
    targets = ", ".join(f"{name} ({target.kind})" for name, target in study.targets.items())
    privacy = f"epsilon {study.privacy.epsilon:g}" if study.privacy.epsilon else "no differential privacy"
    reads = f"{len(study.genome.genes):,} genes to choose from" if study.genome else f"{len(study.features)} features"
    click.echo(f"{study.name} is valid: {reads}; predicts {targets}; {privacy}")
    show_meanings(study.meanings)
    click.echo("\n".join(cost_in_words(plan)))
    for name in sorted(it for it in study.named_concepts if it not in catalogue()):
        close = "".join(f'; did you mean "{it}"?' for it in get_close_matches(name, catalogue(), 1))
        say(f'Warning: "{name}" is not a built-in concept, so only sites that define it have its facts{close}')
    if not study.reviewed:
        say("It is a draft: check its ranges and categories, then set reviewed: true")
    refusals, samples = [], []
    for path in paths:
        try:
            samples.append(_show_fit(study, path, spelling))
        except InputError as error:
            refusals.append(str(error))
    if refusals:
        raise InputError("\n".join(refusals))
    if patients and study.learner.spec.infers:
        like = "like those in the tables" if samples else "with independent features and equally common categories"
        click.echo(f"\n95% intervals to expect from {patients:,} patients at {sites} sites, {like}:")
        _show_reaches(study, expected_reach(plan, patients, sites, events, samples))
    elif patients:
        say(f"--patients tells the width of the intervals of glm and cox, and this study's learner is {plan.learner}")


def _show_reaches(study: "Study", reaches: Mapping[tuple[str, str], float | None]) -> None:
    def in_units(name: str, reach: float | None) -> str:
        if reach is None:
            return "none: too few patients"
        is_ratio = study.targets[name].count or not study.targets[name].range
        factor = f"{math.exp(min(reach, 100)):.4g}"
        return f"± {reach:.2g}" + f", or the ratio times 1/{factor} to {factor}" * is_ratio

    rows = [(name, term, in_units(name, reach)) for (name, term), reach in reaches.items() if term != "intercept"]
    print_table(["Target", "Term", "Interval around the coefficient"], rows)


def _show_fit(study: "Study", path: Path, spelling: dict[str, Any]) -> "Matrix":
    import numpy as np

    from careveil import tables
    from careveil.drafting.review import suspected_codes
    from careveil.features import columns, encode

    frame = tables.read_for_training(path, study.table_columns, tables.Spelling(**spelling), study.measured_columns)
    with tables.about(path):
        matrix = encode(study, frame)
    click.echo(f"\n{path}: {frame.height:,} rows, {len(np.unique(matrix.patients)):,} patients")
    missing, clipped = np.isnan(matrix.x).sum(axis=0), matrix.clipped.sum(axis=0)
    found = {column.feature: counts for column, *counts in zip(columns(study), missing, clipped, strict=True)}
    found |= {name: [count, 0] for name, count in zip(study.targets, np.isnan(matrix.y).sum(axis=0), strict=True)}
    for name, counts in found.items():
        if told := [f"{count:,} {word}" for count, word in zip(counts, ("missing", "clipped"), strict=True) if count]:
            click.echo(f"  {name}: {', '.join(told)}")
    for note in (*matrix.notes, *suspected_codes(study, matrix)):
        click.echo(f"  {note}")
    return matrix


@click.command()
@click.argument("directory", type=NEW_DIRECTORY)
def study_practice(directory: Path) -> None:
    """Write synthetic tables to practise on into DIRECTORY."""
    from careveil.api.practice import practice_tables
    from careveil.tables import to_csv

    made = {directory / name: (len(frame), to_csv(frame).encode()) for name, frame in practice_tables().items()}
    for path, (_, content) in made.items():
        if path.exists() and path.read_bytes() != content:
            raise click.ClickException(f"{path} exists, and would be overwritten; name another directory")
    directory.mkdir(parents=True, exist_ok=True)
    for path, (rows, content) in made.items():
        path.write_bytes(content)
        say(f"Wrote {path}: {rows:,} rows")
    say("All are synthetic: they describe nobody, and a model trained on them says nothing about real patients.")


@click.command()
def study_schema() -> None:
    """Print the JSON Schema of a study file, for editors."""
    from careveil.study import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


_HEADLINES = ("c_index", "auc", "accuracy", "brier", "mae", "r2")


@click.command()
@click.argument("study_file", metavar="STUDY", type=STUDY_FILE)
@click.option(
    "--site",
    "tables",
    metavar="TABLE",
    type=FILE_OR_FOLDER,
    multiple=True,
    required=True,
    help="One site's table, or for a study of genomes its folder; repeatable.",
)
@click.option("--out", metavar="MODEL", type=NEW_FILE, help="The model file to write, if the run trains one.")
@click.option("--learner", type=click.Choice(list(LEARNERS), case_sensitive=False), help="In place of the study's.")
@click.option("--epsilon", metavar="E|none", help="The privacy budget, in place of the study's.")
@click.option("--aggregation", type=click.Choice(["masked", "ckks", "threshold"]), help="In place of the study's.")
@click.option(
    "--holdout", metavar="SHARE", type=float, help="Validate on this share of patients, the same in every run."
)
@click.option("--folds", metavar="K|sites", help="Also cross-validate: in K folds, or leaving out each site in turn.")
@click.option("--from", "start", metavar="MODEL", type=FILE, help="Start from this model, or validate it.")
@click.option(
    "--report",
    metavar="HTML",
    type=NEW_FILE,
    help="Write the run's report. For a prediction model, compare each site alone, federated, private and pooled.",
)
@spelling_options
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def simulate(
    study_file: Path,
    tables: tuple[Path, ...],
    out: Path | None,
    learner: str | None,
    epsilon: str | None,
    aggregation: str | None,
    holdout: float | None,
    folds: str | None,
    start: Path | None,
    report: Path | None,
    as_json: bool,
    **spelling: Any,
) -> None:
    """Train a study's model on local tables, one for each site.

    It runs the same privacy code as real sites.
    """
    from careveil.api.simulating import simulate
    from careveil.model import Model
    from careveil.study import read_study
    from careveil.tables import Spelling

    for path in filter(None, (out, report)):
        if not path.parent.is_dir():
            raise click.ClickException(f"{path}: there is no folder {path.parent}")
    study = read_study(study_file)
    describes = learner_named(learner or study.learner.name).describes
    if not (out or describes):
        raise click.MissingParameter(param_hint="'--out'", param_type="option")
    if start and out and describes and start.resolve() == out.resolve():
        raise click.UsageError("this run trains no model, and --out would overwrite the one in --from; name another")
    if report and study.genome:
        raise click.UsageError("--report compares models of tables; for genomes, validate with --holdout")
    notes: list[str] = []
    try:
        with progress() as bar:
            task = bar.add_task("reading", total=1)
            run = simulate(
                study,
                tables,
                learner=learner,
                epsilon=_budget(epsilon),
                aggregation=aggregation,
                holdout=holdout,
                folds=_folds(folds),
                start=Model.load(start) if start else None,
                spelling=Spelling(**spelling),
                tell=notes.append,
                watch=lambda stage, done: bar.update(task, completed=done, description=stage),
            )
    finally:
        say(*notes)
    if out:
        out.write_bytes(run.model.to_bytes())
    if as_json:
        exact = {"exact_validation": run.exact} if run.exact else {}
        told = {"guarantee": run.guarantee, "bytes_sent": run.bytes_sent}
        click.echo(json.dumps(run.summary | told | run.results | exact))
    else:
        _show_simulation(run)
    if report:
        _write_report(report, run, show=not as_json)
    elif not (folds or "validation" in run.results or describes):
        say("No patient was held out, so nothing says how good the model is: add --holdout 0.2 or --report FILE")
    if written := " and ".join(str(path) for path in (out, report) if path):
        say(f"Wrote {written}")


def _budget(epsilon: str | None) -> float | Literal["none"] | None:
    if epsilon is None:
        return None
    try:
        return "none" if epsilon.lower() == "none" else float(epsilon)
    except ValueError:
        raise click.BadParameter(f'"{epsilon}" is neither a number nor "none"', param_hint="--epsilon") from None


def _folds(folds: str | None) -> int | Literal["sites"] | None:
    if folds is None:
        return None
    try:
        return "sites" if folds.lower() == "sites" else int(folds)
    except ValueError:
        raise click.BadParameter(f'"{folds}" is neither a number nor "sites"', param_hint="--folds") from None


def _write_report(path: Path, run: "Simulation", *, show: bool) -> None:
    from careveil.api.report import RunFindings, compare, render

    assert run.model.study is not None
    stems = [Path(name).stem for name in run.sites]
    matrices, ids = zip(*run.sites.values(), strict=True)
    named = dict(zip(stems if len(set(stems)) == len(stems) else run.sites, matrices, strict=True))
    findings, learner = RunFindings(run.record(list(named)), run.model), run.model.study.learner
    if learner.describes or "coefficients" in run.results:
        is_description = learner.describes and not (learner.spec.counts or learner.spec.validates)
        path.write_text(render(findings, beside=matrices if is_description else None), encoding="utf-8")
        return
    with progress() as bar:
        task = bar.add_task("comparing", total=len(named) + 3)
        comparison = compare(run.model.study, named, lambda: bar.advance(task), ids)
    path.write_text(render(findings, beside=comparison), encoding="utf-8")
    for target, first in comparison.figures[0].items() if show else ():
        figures = [name for name in _HEADLINES if name in first["model"]]
        lines = [
            (it.name, found[target]["model"]) for it, found in zip(comparison.trained, comparison.figures, strict=True)
        ]
        click.echo()
        print_figures(
            [f"{target}{by_when(run.results, target, first)}, on {first['rows']:,} held-out rows", *figures],
            [(name, *(decimals(found[it]) for it in figures)) for name, found in [*lines, ("Dummy", first["dummy"])]],
        )


def _show_simulation(run: "Simulation") -> None:
    summary = run.summary
    sites = f"{summary['sites']} site{'s' * (summary['sites'] > 1)}"
    click.echo(
        f"{summary['study']}: {summary['learner']} on {sites}, {summary['rounds']} {summary['aggregation']} rounds"
    )
    click.echo(run.guarantee)
    # The files are the user's own, so the figures need not be the noised ones that a coordinator gets.
    show_results(run.results | {"validation": run.exact}, statistics=summary["learner"] == "statistics")
    if run.exact and summary["epsilon"]:
        say("These figures are exact, as a site's own are, and outside the guarantee. --json also has the noised ones.")
