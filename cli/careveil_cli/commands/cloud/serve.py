from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option("--no-worker", is_flag=True, help="Leave jobs to `careveil cloud worker`.")
def command(directory: Path, no_worker: bool) -> None:
    """Run the cloud until Ctrl-C: its API and one worker."""
    from careveil.service.processes import supervise
    from careveil_cli.serving import cloud_parts

    supervise(cloud_parts(directory, with_workers=not no_worker))
