from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
def command(directory: Path) -> None:
    """List the site's concepts, and check its mapping file."""
    from careveil.concepts import read_catalogue

    for concept in read_catalogue(directory).values():
        values = "{:g} to {:g} ".format(*concept.range) if concept.range else ", ".join(concept.categories or ())
        click.echo(f"{concept.name:24} {concept.kind:13} {concept.label:52} {values}{concept.unit or ''}".rstrip())
