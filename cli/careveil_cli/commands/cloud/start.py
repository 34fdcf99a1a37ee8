from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("run")
def command(directory: Path, run: str) -> None:
    """Stop waiting for sites that have not decided on RUN. It starts as soon as enough have accepted."""
    from careveil_cloud.runs.status import status
    from careveil_cloud.runs.submission import start_now
    from careveil_cloud.service import Cloud

    cloud = Cloud(directory)
    run = status(cloud, run).run
    start_now(cloud, run, operator())
    say(f"Run {run} is {status(cloud, run).state}.")
