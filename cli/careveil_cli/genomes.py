"""How a command takes the files that describe tumours."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from careveil_cli.terminal import FILE_OR_FOLDER, progress, say

if TYPE_CHECKING:
    from careveil.genomes.reading import Reading

genome_files = click.argument("files", metavar="FILE|FOLDER...", nargs=-1, required=True, type=FILE_OR_FOLDER)


def read(files: Sequence[Path]) -> "Reading":
    from careveil.genomes.reading import read_genomes

    with progress() as shown:
        shown.add_task("Reading genomes", total=None)
        reading = read_genomes(*files)
    for note in reading.notes:
        say(note)
    return reading
