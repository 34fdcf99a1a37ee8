from pathlib import Path

import click

from careveil_cli import scoring
from careveil_cli.terminal import FILE, say


@click.command()
@click.argument("model_file", metavar="MODEL", type=FILE)
@click.argument("table", type=FILE)
@click.option("--encrypted", is_flag=True, help="Encrypt the rows, score them encrypted, and decrypt: all of it here.")
def command(model_file: Path, table: Path, encrypted: bool) -> None:
    """Predict for each row of TABLE, as CSV in the same order.

    The `prediction` column is the value, the probability of the positive class, or the class where there are several.
    """
    from careveil import tables
    from careveil.features.predictions import model_inputs, prediction_table
    from careveil.model import Model

    model = Model.load(model_file)
    frame = tables.read_table(table)
    with tables.about(table):
        x, notes = model_inputs(frame, model.preprocessing, model.study)
        scores = scoring.here(model, x) if encrypted and len(x) else model.scores(x)
    for note in notes:
        say(note)
    click.echo(tables.to_csv(prediction_table(frame, model.outputs, scores, model.study)).encode(), nl=False)
