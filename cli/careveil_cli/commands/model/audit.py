from pathlib import Path

import click

from careveil_cli.terminal import FILE, NEW_FILE, progress, say


@click.command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@click.argument("table", type=FILE, required=False)
@click.option("--out", type=NEW_FILE, help="The page.  [default: MODEL-audit.html]")
@click.option("--queries", default=2000, show_default=True, help="The most queries to try.")
@click.option(
    "--agreement",
    type=click.FloatRange(0.5, 1, min_open=True),
    default=0.95,
    show_default=True,
    help="From this agreement on, a substitute counts as a copy.",
)
@click.option("--decoys", default=16, show_default=True, help="As for `cloud publish`.")
@click.option("--blind", is_flag=True, help="As for `cloud publish`: the attacker learns only the class.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
def command(
    model_file: Path,
    table: Path | None,
    out: Path | None,
    queries: int,
    agreement: float,
    decoys: int,
    blind: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Measure how many queries it takes to copy a model.

    It recommends a quota. TABLE holds patients like those of a site that might try. Without it, all queries are
    synthetic.
    """
    import json
    from dataclasses import asdict

    from careveil import tables
    from careveil.extraction.findings import WARNING
    from careveil.extraction.page import render
    from careveil.extraction.trials import audit, public_cuts
    from careveil.features.predictions import model_inputs
    from careveil.model import Model

    model, real = Model.load(model_file), None
    if table:
        frame = tables.read_table(table)
        with tables.about(table):
            real, notes = model_inputs(frame, model.preprocessing, model.study)
        for note in notes:
            say(note)
    with progress() as shown:
        task = shown.add_task("Training substitutes", total=None)
        findings = audit(
            model,
            real,
            cuts=public_cuts(model, decoys),
            blind=blind,
            most_queries=queries,
            copy_agreement=agreement,
            seed=seed,
            on_progress=lambda done, total: shown.update(task, completed=done, total=total),
        )
    out = out or Path(f"{model_file.stem}-audit.html")
    out.write_text(render(findings, model_file.name), encoding="utf-8")
    if as_json:
        click.echo(json.dumps({"quota": findings.quota, "warning": WARNING, **asdict(findings)}))
    else:
        click.echo(f"{findings.advice}.\n{findings.verdict}\n{WARNING}")
    say(f"The plots are in {out}.")
