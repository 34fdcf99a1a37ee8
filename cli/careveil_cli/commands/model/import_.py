from pathlib import Path

import click

from careveil_cli.terminal import FILE, NEW_FILE, say


@click.command()
@click.argument("source", type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The model file to write.")
@click.option("--study", type=FILE, help="Take the ranges, and the names of features and targets, from this study.")
@click.option("--table", type=FILE, help="Take each column's range from this table, rounded outwards.")
@click.option("--range", "ends", type=(float, float), metavar="LOW HIGH", help="Give every column this range.")
def command(source: Path, out: Path, study: Path | None, table: Path | None, ends: tuple[float, float] | None) -> None:
    """Make a model from XGBoost's or scikit-learn's.

    SOURCE is XGBoost's JSON file, or an estimator or pipeline saved with skops. Values are clipped to public ranges
    before they are scored, so give one of --study, --table and --range.
    """
    if [study, table, ends].count(None) != 2:
        raise click.UsageError("give exactly one of --study, --table and --range, for the ranges of the model's inputs")
    from careveil import files, tables
    from careveil.model import importing
    from careveil.study import read_study

    model = importing.read_foreign(source)
    if study:
        model = importing.with_study(model, read_study(study))
    elif table:
        frame = tables.read_table(table)
        with tables.about(table):
            model = importing.with_bounds_of(model, frame)
    elif ends:
        model = importing.with_bounds(model, ends)
    files.write_private(out, model.to_bytes())
    say(f"Wrote {out}: {model.preprocessing.columns} columns; {'; '.join(map(str, model.layers))}")
