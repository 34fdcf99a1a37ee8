from pathlib import Path

import click

from careveil_cli import genomes
from careveil_cli.terminal import say


@click.command()
@genomes.genome_files
@click.option("--name", default="tumour-type", show_default=True, help="The study's name.")
@click.option("--target", metavar="COLUMN", default="site", show_default=True, help="The sample sheet's tumour sites.")
@click.option(
    "--recipe",
    type=click.Choice(["private", "exact", "paper"]),
    default="private",
    show_default=True,
    help="With differential privacy; without it; or without it and as Colombo et al. trained OGHE.",
)
def command(files: tuple[Path, ...], name: str, target: str, recipe: str) -> None:
    """Draft a study of tumour type, as YAML. `careveil simulate` and `careveil cloud submit` train it."""
    from careveil.genomes.studies import draft_study
    from careveil.study import dump_study

    reading = genomes.read(files)
    click.echo(dump_study(draft_study(reading, name, recipe, target)), nl=False)
    if not reading.chromosomes:
        say("The genes are in the order of the copy-number table. If that is not the genome's, add a gene list.")
    say("Check the tumour sites, then add `reviewed: true`.")
