from pathlib import Path

import click

from careveil_cli.listing import json_option, print_json, print_table
from careveil_cli.terminal import DIRECTORY, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@json_option
def command(directory: Path, as_json: bool) -> None:
    """List the stores, their trainings and the quota's use."""
    from contextlib import closing

    from careveil_edge.service import Edge
    from careveil_edge.stores.listing import list_stores

    with closing(Edge(directory)) as edge:
        listing = list_stores(edge)
    if as_json:
        print_json(listing)
        return
    rows = []
    for store in listing.stores:
        training = (store.training.state, store.training.steps, store.training.model) if store.training else (None,) * 3
        rows.append((store.study, store.rows, store.patients, store.cloud, _size(store.size), *training))
    print_table(["study", "rows", "patients", "in the cloud", "size", "training", "steps", "model"], rows)
    for store in listing.stores:
        for note in (note for job in (store.upload, store.training) if job for note in job.notes):
            say(f"{store.study}: {note}")
    say(
        "The cloud does not answer."
        if listing.quota is None
        else f"{_size(listing.used)} of {_size(listing.quota)} used."
    )
    if listing.erasure_pending:
        say("The cloud has not yet confirmed an erasure. The site's worker asks until it does.")


def _size(count: int | None) -> str | None:
    from rich.filesize import decimal

    return None if count is None else decimal(count)
