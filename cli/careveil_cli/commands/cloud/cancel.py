from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("run")
def command(directory: Path, run: str) -> None:
    """End RUN without a model. What the sites have charged for it stays charged."""
    from careveil_cloud.runs.status import status
    from careveil_cloud.runs.submission import cancel
    from careveil_cloud.service import Cloud

    cloud = Cloud(directory)
    run = status(cloud, run).run
    cancel(cloud, run, operator())
    say(f"Run {run} is {status(cloud, run).state}.")
