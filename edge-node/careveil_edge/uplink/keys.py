"""The secret keys by which the cloud and the other sites know this one."""

from dataclasses import dataclass
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from careveil.wire.federation_pb2 import SiteKeys


@dataclass(frozen=True, repr=False)
class SecretKeys:
    signing: bytes
    exchange: bytes
    """The X25519 key from which the site's masks come."""

    @property
    def signer(self) -> Ed25519PrivateKey:
        return _signer(self.signing)

    def public(self, site: str) -> SiteKeys:
        return SiteKeys(
            site=site,
            signing_key=self.signer.public_key().public_bytes_raw(),
            exchange_key=X25519PrivateKey.from_private_bytes(self.exchange).public_key().public_bytes_raw(),
        )


_signer = lru_cache(maxsize=256)(Ed25519PrivateKey.from_private_bytes)
