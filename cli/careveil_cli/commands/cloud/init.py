from pathlib import Path

import click

from careveil_cli.terminal import NEW_DIRECTORY, say


@click.command()
@click.argument("directory", type=NEW_DIRECTORY)
@click.option("--name", help="The cloud's name.  [default: the directory's]")
@click.option("--port", type=click.IntRange(0, 65535), default=8400, show_default=True, help="0 picks a free one.")
@click.option("--url", help="The HTTPS address at which sites on other machines reach it.")
def command(directory: Path, name: str | None, port: int, url: str | None) -> None:
    """Set up the cloud in DIRECTORY, which will hold its settings, keys and models."""
    from careveil_cli.nodes import free_ports, init_cloud

    init_cloud(directory, name, port or free_ports(1)[0], url)
    say(f"Wrote {directory / 'settings.toml'}. Next: `careveil cloud serve`, then `careveil cloud invite`.")
