from pathlib import Path

import click

from careveil_cli.listing import print_csv
from careveil_cli.terminal import FILE, say


@click.command()
@click.argument("instrument")
@click.argument("table", type=FILE)
@click.option("--items", metavar="COLUMN,...", help="The items' columns in the form's order, if not numbered so.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="A column to copy to the output, such as the id.")
@click.option("--missing", metavar="CODE", type=float, multiple=True, help="A code that means no answer, such as 9.")
@click.option("--bands", is_flag=True, help="Also name each score's band, such as mild, where a scale has bands.")
def command(
    instrument: str, table: Path, items: str | None, keep: tuple[str, ...], missing: tuple[float, ...], bands: bool
) -> None:
    """Score the questionnaires in TABLE, as CSV.

    Each scale has a column. INSTRUMENT is qlq-c30, qlq-br23, qlq-pr25, hads, phq-9, gad-7, ipss, iief-5, lisat-11 or
    isi. The items are columns numbered as on the form, such as q1 to q30.
    """
    from careveil import tables
    from careveil.questionnaires import find_instrument
    from careveil.questionnaires.table import score_table

    rules = find_instrument(instrument)
    frame = tables.read_table(table)
    with tables.about(table):
        scored = score_table(
            rules, frame, items=items.split(",") if items else (), keep=keep, missing=missing, bands=bands
        )
    if short := scored.height - scored.drop_nulls(list(rules.scales)).height:
        say(f"{short:,} of {scored.height:,} rows have too few answers for some scale, which is left empty")
    print_csv(scored)
