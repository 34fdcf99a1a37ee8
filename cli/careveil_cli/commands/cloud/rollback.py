from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, operator, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("name")
def command(directory: Path, name: str) -> None:
    """Undo the last promotion of the model NAME."""
    from careveil_cloud.registry.models import roll_back
    from careveil_cloud.service import Cloud

    cloud = Cloud(directory)
    with cloud.changes.write() as change:
        version = roll_back(cloud, change, name, user=operator())
    say(f"Sites use version {version} of {name} again.")
