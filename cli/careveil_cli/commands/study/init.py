from pathlib import Path

import click

from careveil_cli.terminal import FILE, say

_MAX_NOTES = 20


@click.command()
@click.argument("table", type=FILE)
@click.option(
    "--target", "targets", metavar="COLUMN", multiple=True, required=True, help="What to predict; repeatable."
)
@click.option("--id", "id_column", metavar="COLUMN", help="The column that tells patients apart.")
@click.option("--above", type=float, help="Predict whether the target is greater than this.")
@click.option("--as-number", is_flag=True, help="The target is a number, even if it has few values.")
@click.option("--time", "time_column", metavar="COLUMN", help="The target is an event, after these days of follow-up.")
@click.option("--leave-out", metavar="COLUMN", multiple=True, help="A column that is no feature; repeatable.")
def command(
    table: Path,
    targets: tuple[str, ...],
    id_column: str | None,
    above: float | None,
    as_number: bool,
    time_column: str | None,
    leave_out: tuple[str, ...],
) -> None:
    """Draft a study from TABLE, as YAML on standard output. Without a header, a COLUMN is a number from 1."""
    from careveil import tables
    from careveil.drafting import draft_study

    frame = tables.read_table(table)
    with tables.about(table):
        draft = draft_study(
            frame,
            Path(table.name.removesuffix(".gz")).stem,
            targets,
            id_column=id_column,
            time_column=time_column,
            above=above,
            as_number=as_number,
            leave_out=leave_out,
        )
    click.echo(draft.text.encode(), nl=False)
    for note in draft.notes[:_MAX_NOTES]:
        say(note)
    if len(draft.notes) > _MAX_NOTES:
        say(f"and {len(draft.notes) - _MAX_NOTES:,} more: see the comments in the draft")
