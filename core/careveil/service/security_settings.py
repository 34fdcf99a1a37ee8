"""The settings of sign-in, rate limits and published audit events."""

from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from careveil.addresses import is_protected

_URL = r"^https?://\S+$"
_TOPIC = r"^[A-Za-z0-9._-]{1,249}$"


class SignInSettings(BaseModel):
    """`[node.sign_in]`: the OpenID Connect provider whose tokens the node accepts."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    issuer: str
    """Exactly as in its tokens, such as `https://sign-in.example.org/realms/careveil`."""
    url: str | None = Field(default=None, pattern=_URL)
    """Where the services reach the issuer, if not where browsers do."""
    proxy: str | None = Field(default=None, pattern=_URL)
    audience: str | None = Field(default=None, min_length=1)
    """Left out: `careveil:` and the node's name."""
    client_id: str = "careveil-dashboard"
    client_secret: SecretStr | None = None
    """If the provider knows the dashboard as a confidential client."""
    scope: str = "openid"
    name_claim: str = "preferred_username"
    """The name under which the audit log records the holder. A token without it goes by its subject."""
    roles_claim: tuple[str, ...] = Field(default=("realm_access", "roles"), min_length=1)
    """The path to the list of roles."""
    own_tokens: bool = True
    """Whether the tokens of `site token` and `cloud token` work too."""

    @field_validator("issuer")
    @classmethod
    def _is_protected(cls, issuer: str) -> str:
        if not is_protected(issuer):
            raise ValueError("passwords and tokens go there, so it must be an HTTPS address, or HTTP on loopback")
        return issuer

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.issuer))


class RateSettings(BaseModel):
    """`[SERVICE.rates]`: requests a minute, counted by each replica. A minute's worth may come at once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    per_caller: int = Field(default=60_000, gt=0)
    """For each user, record system or site."""
    per_address: int = Field(default=3_000, gt=0)
    """For those who have not shown who they are."""
    proxies: int = Field(default=0, ge=0)
    """How many reverse proxies of your own stand in front, each adding to `X-Forwarded-For`."""


class EventSettings(BaseModel):
    """`[node.events]`: publishing the audit log to the cluster in `[kafka]`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    audit_topic: str = Field(default="careveil.audit", pattern=_TOPIC)
    alert_topic: str = Field(default="careveil.alerts", pattern=_TOPIC)
    pseudonyms: bool = False
    """Whether an event lists its patients' pseudonyms, which are personal data. Otherwise it counts them."""
