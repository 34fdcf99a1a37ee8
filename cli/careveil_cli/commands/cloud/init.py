from pathlib import Path

import click

from careveil_cli.terminal import FILE, NEW_DIRECTORY, say


@click.command()
@click.argument("directory", type=NEW_DIRECTORY)
@click.option("--name", help="The cloud's name.  [default: the directory's]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="0 picks a free one.  [default: 8400, or with --certificate the URL's]",
)
@click.option("--url", help="The HTTPS address at which sites on other machines reach it.")
@click.option("--certificate", type=FILE, help="Serve other machines with this PEM certificate and its intermediates.")
@click.option("--key", type=FILE, help="The certificate's key.")
@click.option("--authority", type=FILE, help="The private authority that issued it. Invitations carry it to the sites.")
def command(
    directory: Path,
    name: str | None,
    port: int | None,
    url: str | None,
    certificate: Path | None,
    key: Path | None,
    authority: Path | None,
) -> None:
    """Set up the cloud in DIRECTORY, which will hold its settings, keys and models, and a copy of each file given."""
    from urllib.parse import urlsplit

    from careveil.errors import InputError
    from careveil.files import write_private
    from careveil.service import tls
    from careveil.trust import is_protected
    from careveil_cli.nodes import free_ports, init_cloud

    if (certificate or key) and not (certificate and key and url and url.startswith("https://")):
        raise click.UsageError("--certificate and --key go together, and with an HTTPS --url")
    try:
        address = urlsplit(url or "")
        default_port = (address.port or 443) if certificate else 8400
    except ValueError as error:
        raise InputError(f"--url: {error}") from None
    if url and not is_protected(url):
        raise InputError(f"sites talk to the cloud over HTTPS, so --url must begin with https://, found {url}")
    files = {"tls_authority": ("authority.pem", tls.certificates_in(authority))} if authority else {}
    if certificate and key:
        tls.check_certificate(certificate, key)
        trusted = tls.authorities(tls.certificates_in(authority)) if authority else None
        if cause := tls.refusal(certificate, key, address.hostname or "", trusted):
            issuer = f" who trust {authority}" if authority else ""
            raise InputError(f"sites{issuer} would refuse {certificate}: {cause}")
        files |= {"tls_certificate": ("tls.pem", certificate.read_bytes()), "tls_key": ("tls.key", key.read_bytes())}
    settings = {setting: file for setting, (file, _) in files.items()} | ({"host": "0.0.0.0"} if certificate else {})
    init_cloud(directory, name, default_port if port is None else port or free_ports(1)[0], url, **settings)
    for file, content in files.values():
        write_private(directory / file, content)
    say(f"Wrote {directory / 'settings.toml'}. Next: `careveil cloud serve`, then `careveil cloud invite`.")
    if url and not certificate:
        say(f"With no --certificate it listens on loopback, for a proxy that answers at {url}.")
