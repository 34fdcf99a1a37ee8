from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("study")
def command(directory: Path, study: str) -> None:
    """Delete the store of a study, here and in the cloud.

    STUDY is its name. That ends its training; its models stay.
    """
    from contextlib import closing

    from careveil.errors import UnavailableError
    from careveil_edge.service import Edge
    from careveil_edge.stores import mirror, rows

    with closing(Edge(directory)) as edge:
        rows.forget(edge, operator(), study)
        try:
            mirror.tidy(edge)
        except UnavailableError as error:
            say(f"The key is deleted, but {error}. The site's worker asks it to delete the ciphertexts until it does.")
        else:
            say(f"Deleted the store of {study}.")
