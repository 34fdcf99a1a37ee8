from pathlib import Path

import click

from careveil_cli.certificates import AUTHORITY, SERVING, Certificate, certificate_options
from careveil_cli.terminal import NEW_DIRECTORY, say


@click.command()
@click.argument("directory", type=NEW_DIRECTORY)
@click.option("--name", help="The cloud's name.  [default: the directory's]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="0 picks a free one.  [default: 8400, or with --certificate the URL's]",
)
@click.option("--url", help="The HTTPS address at which sites on other machines reach it.")
@certificate_options
def command(
    directory: Path,
    name: str | None,
    port: int | None,
    url: str | None,
    certificate: Path | None,
    key: Path | None,
    authority: Path | None,
) -> None:
    """Set up the cloud in DIRECTORY.

    That will hold its settings, keys and models, and a copy of each file given.
    """
    from urllib.parse import urlsplit

    from careveil.addresses import is_protected
    from careveil.errors import InputError
    from careveil.files import write_private
    from careveil_cli.nodes import free_ports, init_cloud

    try:
        address = urlsplit(url or "")
        default_port = (address.port or 443) if certificate else 8400
    except ValueError as error:
        raise InputError(f"--url: {error}") from None
    if url and not (is_protected(url) and (address.scheme == "https" or not certificate)):
        raise InputError(f"sites talk to the cloud over HTTPS, so --url must begin with https://, found {url}")
    files = Certificate(certificate, key, authority).checked_files(address.hostname)
    settings = (SERVING if certificate else {}) | ({"tls_authority": AUTHORITY} if authority else {})
    init_cloud(directory, name, default_port if port is None else port or free_ports(1)[0], url, **settings)
    for file, content in files.items():
        write_private(directory / file, content)
    say(f"Wrote {directory / 'settings.toml'}. Next: `careveil cloud serve`, then `careveil cloud invite`.")
    if url and not certificate:
        say(f"With no --certificate it listens on loopback, for a proxy that answers at {url}.")
