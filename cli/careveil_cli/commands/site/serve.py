from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.option(
    "--only",
    type=click.Choice(["gateway", "edge", "dashboard", "worker"]),
    multiple=True,
    help="Just this part, as in its own container; repeatable.",
)
def command(directory: Path, only: tuple[str, ...]) -> None:
    """Run the site until Ctrl-C.

    That is the gateway, the edge node, the dashboard and the worker.
    """
    from careveil_cli.serving import serve_site

    serve_site(directory, only)
