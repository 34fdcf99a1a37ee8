"""Pairwise masks that cancel in the total."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from careveil.aggregation.keys import pair_key
from careveil.aggregation.terms import Terms, Vector


def mask(terms: Terms, site: str, key: bytes, vector: Vector) -> Vector:
    """The vector plus or minus one ChaCha20 stream for each other site, modulo 2^64.

    The result looks uniform to anyone who lacks even one of the pair keys. The same terms give the same streams, so
    two different vectors must never be masked under them. In a roster of one there is no mask.
    """
    masked = vector.copy()
    zeros = bytes(masked.nbytes)
    for other, public in terms.roster.items():
        if other != site:
            cipher = algorithms.ChaCha20(pair_key(key, public, b"mask" + terms.digest), nonce=bytes(16))
            stream = np.frombuffer(Cipher(cipher, mode=None).encryptor().update(zeros), "<i8")
            (np.add if site < other else np.subtract)(masked, stream, out=masked)
    return masked
