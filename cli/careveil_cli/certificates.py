"""The certificate that `init` takes, for a site and for the cloud alike. It is copied, so that backups hold it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from careveil.errors import InputError
from careveil_cli.terminal import FILE

AUTHORITY = "authority.pem"
SERVING = {"host": "0.0.0.0", "tls_certificate": "tls.pem", "tls_key": "tls.key"}
"""The settings of a service that answers other machines."""


def certificate_options(command: Callable[..., None]) -> Callable[..., None]:
    certificate = click.option(
        "--certificate", type=FILE, help="Serve other machines with this PEM certificate and its intermediates."
    )
    key = click.option("--key", type=FILE, help="The certificate's key.")
    authority = click.option("--authority", type=FILE, help="The private authority that issued it.")
    return certificate(key(authority(command)))


@dataclass(frozen=True)
class Certificate:
    certificate: Path | None
    key: Path | None
    authority: Path | None

    def checked_files(self, host: str | None) -> dict[str, bytes]:
        """By their names in the node's directory. Raises if a caller of `host` would refuse the certificate."""
        from careveil.service import tls

        files = {AUTHORITY: tls.certificates_in(self.authority)} if self.authority else {}
        if not (self.certificate or self.key):
            return files
        if not (self.certificate and self.key and host):
            raise click.UsageError("--certificate and --key go together, and with the address that others will call")
        tls.check_certificate(self.certificate, self.key)
        trusted = tls.authorities(files[AUTHORITY]) if files else None
        if cause := tls.refusal(self.certificate, self.key, host, trusted):
            who = f"callers who trust {self.authority}" if self.authority else "callers"
            raise InputError(f"{who} would refuse {self.certificate}: {cause}")
        return files | {
            SERVING["tls_certificate"]: self.certificate.read_bytes(),
            SERVING["tls_key"]: self.key.read_bytes(),
        }
