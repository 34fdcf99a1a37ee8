"""A site's long-lived X25519 key, and the secrets that it shares with each other site."""

import hmac
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from careveil.errors import InputError


def new_key() -> bytes:
    """A private key. It stays at the site."""
    return X25519PrivateKey.generate().private_bytes_raw()


@lru_cache(maxsize=256)
def public_key(key: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(key).public_key().public_bytes_raw()


def pair_key(key: bytes, other: bytes, purpose: bytes) -> bytes:
    """32 bytes that only these two sites can compute, independent for each purpose."""
    return hmac.digest(_shared_secret(key, other), purpose, "sha256")


# The exchange costs several times what a mask does, and its result never changes.
@lru_cache(maxsize=2**16)
def _shared_secret(key: bytes, other: bytes) -> bytes:
    try:
        point = X25519PrivateKey.from_private_bytes(key).exchange(X25519PublicKey.from_public_bytes(other))
    except ValueError:
        raise InputError("the roster holds a key that is not a usable X25519 public key") from None
    pair = b"".join(sorted((public_key(key), other)))
    return HKDF(SHA256(), length=32, salt=None, info=b"careveil pair 1" + pair).derive(point)
