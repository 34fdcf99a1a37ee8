from pathlib import Path

import click

from careveil_cli.terminal import DIRECTORY, NEW_FILE, say


@click.command()
@click.argument("directory", type=DIRECTORY)
@click.argument("name")
@click.option("--version", type=int, help="[default: the one in use]")
@click.option("--out", metavar="MODEL", type=NEW_FILE, required=True, help="The model file to write.")
def command(directory: Path, name: str, version: int | None, out: Path) -> None:
    """Write the file of the model NAME.

    It is for `careveil predict` or `careveil model inspect`.
    """
    from careveil_cloud.registry import models
    from careveil_cloud.service import Cloud

    with Cloud(directory).database.read() as connection:
        found = models.find(connection, name, version)
        if found.serving == "sealed":
            raise click.ClickException(f"{name} is encrypted under the key of {found.site}, and only it can open it")
        is_hosted = found.serving == "hosted"
        out.write_bytes(models.withheld(connection, found) if is_hosted else models.download(connection, found).content)
    say(f"Wrote version {found.version} of {name} to {out}")
