"""The `[gateway.mllp]` section of the settings, and the character sets that a source may name."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, model_validator

CHARACTER_SETS = {
    "ASCII": "utf-8",
    "UNICODE": "utf-8",
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    **{f"8859/{part}": f"iso8859-{part}" for part in (*range(1, 10), 15)},
    "ISO-8859-1": "iso8859-1",
    "WINDOWS-1252": "cp1252",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
}
"""Python's codec for each name that MSH-18 may hold."""


class MllpSettings(BaseModel):
    """Paths are relative to the site's directory."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=2575, ge=1, le=65535)
    senders: dict[str, tuple[IPvAnyNetwork, ...]] = Field(default_factory=dict)
    """The addresses from which each source may connect."""
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    client_authority: Path | None = None
    """Only a client with a certificate from this authority may connect. Its common name is the source."""

    @model_validator(mode="after")
    def _know_who_sends(self) -> Self:
        if not (self.senders or self.client_authority):
            raise ValueError("MLLP has no sign-in, so it needs `senders` or `client_authority`")
        if (self.client_authority or self.tls_key) and not self.tls_certificate:
            raise ValueError("TLS needs the listener's own `tls_certificate`")
        if any(network.prefixlen == 0 for networks in self.senders.values() for network in networks):
            raise ValueError("`senders` may not allow every address")
        return self
