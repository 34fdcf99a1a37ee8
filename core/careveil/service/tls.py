"""Whom a node trusts when it calls another over HTTPS, and the certificate with which it answers."""

import ssl
from functools import cache
from pathlib import Path

from careveil.errors import InputError


@cache
def authorities(ca_file: Path | None = None) -> ssl.SSLContext:
    """Those in `ca_file` alone, or else the machine's (or `SSL_CERT_FILE`). Loaded once, because that is slow."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise InputError(f"{ca_file}, a `ca_file` in the settings, is not a file of PEM certificates") from None


def check_certificate(certificate: Path, key: Path | None) -> None:
    """The web server reads both for each connection, and would drop every one of them without a word."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"`tls_certificate` and `tls_key` must be a PEM certificate and its unencrypted key, "
            f"and {certificate} with {key or 'no key file'} is not ({error.strerror})"
        ) from None
