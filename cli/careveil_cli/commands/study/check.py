from pathlib import Path

import click

from careveil_cli.terminal import FILE, say


@click.command()
@click.argument("source", metavar="STUDY")
@click.argument("paths", metavar="[TABLE]...", type=FILE, nargs=-1)
def command(source: str, paths: tuple[Path, ...]) -> None:
    """Check STUDY, a file or the name of a ready study, and show how each TABLE fits it."""
    import numpy as np

    from careveil import tables
    from careveil.features import columns, encode
    from careveil.study import read_study

    study = read_study(source)
    inputs = columns(study)
    targets = ", ".join(f"{name} ({target.kind})" for name, target in study.targets.items())
    privacy = f"epsilon {study.privacy.epsilon:g}" if study.privacy.epsilon else "no differential privacy"
    reads = f"{len(study.genome.genes):,} genes to choose from" if study.genome else f"{len(study.features)} features"
    click.echo(f"{study.name} is valid: {reads}; predicts {targets}; {privacy}")
    if not study.reviewed:
        say("It is a draft: check its ranges and categories, then set reviewed: true")
    for path in paths:
        frame = tables.read_table(path)
        with tables.about(path):
            matrix = encode(study, frame)
        click.echo(f"\n{path}: {frame.height:,} rows, {len(np.unique(matrix.patients)):,} patients")
        missing, clipped = np.isnan(matrix.x).sum(axis=0), matrix.clipped.sum(axis=0)
        found = {column.feature: counts for column, *counts in zip(inputs, missing, clipped, strict=True)}
        found |= {name: [count, 0] for name, count in zip(study.targets, np.isnan(matrix.y).sum(axis=0), strict=True)}
        for name, counts in found.items():
            if told := [
                f"{count:,} {word}" for count, word in zip(counts, ("missing", "clipped"), strict=True) if count
            ]:
                click.echo(f"  {name}: {', '.join(told)}")
        for note in matrix.notes:
            click.echo(f"  {note}")
