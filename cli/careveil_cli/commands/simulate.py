import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from careveil.study.training import LearnerName
from careveil_cli import genomes
from careveil_cli.results import show_results
from careveil_cli.terminal import FILE, progress, say

if TYPE_CHECKING:
    from careveil.features import Matrix
    from careveil.study import Study

NEW_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("study_file", metavar="STUDY", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--site",
    "tables",
    metavar="TABLE",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    required=True,
    help="One site's table, or for a study of genomes its folder.",
)
@click.option("--out", metavar="MODEL", type=NEW_FILE, required=True, help="Where to write the model.")
@click.option(
    "--learner", type=click.Choice(get_args(LearnerName), case_sensitive=False), help="In place of the study's."
)
@click.option("--epsilon", metavar="E|none", help="The privacy budget, in place of the study's.")
@click.option("--aggregation", type=click.Choice(["masked", "ckks", "threshold"]), help="In place of the study's.")
@click.option("--holdout", metavar="SHARE", type=float, help="Keep this share of patients out, and validate on them.")
@click.option("--from", "start", metavar="MODEL", type=FILE, help="Start from this model.")
@click.option("--report", metavar="HTML", type=NEW_FILE, help="Compare each site alone, federated, private and pooled.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def command(
    study_file: Path,
    tables: tuple[Path, ...],
    out: Path,
    learner: str | None,
    epsilon: str | None,
    aggregation: str | None,
    holdout: float | None,
    start: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Train a study's model on local tables, one for each site, with the privacy code that real sites run."""
    from careveil.federation import plan_for
    from careveil.federation.simulation import amended, draw_held_out, participants, simulate
    from careveil.model import Model
    from careveil.study import read_study

    for path in filter(None, (out, report)):
        if not path.parent.is_dir():
            raise click.ClickException(f"{path}: there is no folder {path.parent}")
    written = read_study(study_file)
    if report and written.genome:
        raise click.UsageError("--report compares models of tables; for genomes, validate with --holdout")
    if holdout is None:
        # The hybrids choose their epochs on held-out patients.
        wanted = "holdout" in written.learner.model_fields_set or (learner or written.learner.name) in (
            "lr-mlp",
            "svm-mlp",
        )
        holdout = written.learner.holdout if wanted else 0
    study = amended(
        written,
        learner={"holdout": holdout} | ({"name": learner} if learner else {}),
        privacy=_budget(epsilon) | ({"aggregation": aggregation} if aggregation else {}),
    )
    plan, matrices = plan_for(study), _matrices(study, tables)
    sites = participants(plan, matrices, draw_held_out(matrices, holdout))
    with progress() as bar:
        task = bar.add_task("starting", total=len(plan.rounds))
        run = simulate(
            sites,
            Model.load(start) if start else None,
            lambda coordinator: bar.update(task, completed=coordinator.position.round, description=coordinator.stage),
        )
    for table, site in zip(tables, sites, strict=True):
        for warning in site.warnings:
            say(f"{table}: {warning}")

    summary = {
        "study": study.name,
        "learner": plan.learner,
        "sites": len(sites),
        "epsilon": plan.epsilon,
        "delta": study.privacy.delta if plan.private else None,
        "aggregation": study.privacy.aggregation,
        "rounds": run.rounds,
    }
    out.write_bytes(run.model.with_provenance(simulated=True, **summary).to_bytes())
    if report:
        _write_report(report, study, _site_names(tables), matrices)
    if as_json:
        click.echo(json.dumps(summary | {"guarantee": plan.guarantee, "bytes_sent": run.bytes_sent} | run.results))
    else:
        _show(summary, plan.guarantee, run.results)
    say(f"Wrote {out}" + (f" and {report}" if report else ""))


def _budget(epsilon: str | None) -> dict[str, Any]:
    if epsilon is None:
        return {}
    try:
        return {"epsilon": None if epsilon.lower() == "none" else float(epsilon)}
    except ValueError:
        raise click.BadParameter(f'"{epsilon}" is neither a number nor "none"', param_hint="--epsilon") from None


def _matrices(study: "Study", tables: tuple[Path, ...]) -> list["Matrix"]:
    import numpy as np

    from careveil.errors import InputError
    from careveil.features import encode
    from careveil.genomes.reading import Reading
    from careveil.genomes.studies import training_frame
    from careveil.tables import read_table

    if len({table.resolve() for table in tables}) < len(tables):
        raise InputError("a table is given twice, so its patients would count twice; give each site its own")
    matrices = []
    for table in tables:
        found = genomes.read([table]) if study.genome else read_table(table)
        try:
            matrices.append(encode(study, training_frame(study, found) if isinstance(found, Reading) else found))
        except InputError as error:
            raise InputError(f"{table}: {error}") from None
        for note in matrices[-1].notes:
            say(f"{table}: {note}")
    for number, name in enumerate(study.targets):
        if all(np.isnan(matrix.y[:, number]).all() for matrix in matrices):
            raise InputError(f'no row of any table has a value for target "{name}", so there is nothing to learn')
    return matrices


def _site_names(tables: tuple[Path, ...]) -> list[str]:
    stems = [table.stem for table in tables]
    return stems if len(set(stems)) == len(stems) else [str(table) for table in tables]


def _write_report(path: Path, study: "Study", names: list[str], matrices: list["Matrix"]) -> None:
    from careveil.federation.report import compare, render

    with progress() as bar:
        task = bar.add_task("comparing", total=len(names) + 3)
        comparison = compare(study, dict(zip(names, matrices, strict=True)), lambda: bar.advance(task))
    path.write_text(render(comparison), encoding="utf-8")


def _show(summary: dict[str, Any], guarantee: str, results: dict[str, Any]) -> None:
    sites = f"{summary['sites']} site{'s' * (summary['sites'] > 1)}"
    click.echo(
        f"{summary['study']}: {summary['learner']} on {sites}, {summary['rounds']} {summary['aggregation']} rounds"
    )
    click.echo(guarantee)
    show_results(results, statistics=summary["learner"] == "statistics")
