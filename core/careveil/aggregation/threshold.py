"""Multiparty BFV from OpenFHE: each site holds a share of the key, and no whole key ever exists.

The first site publishes a public key; the others each make one on the same random polynomial; their sum is the joint
key. A total is opened by a partial decryption from every site, each flooded with noise so that it hides the share.
The vectors are masked as well, so a site that helps to decrypt something other than the total still reveals nothing.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from careveil.aggregation.limbs import join, limb_count, split
from careveil.aggregation.messages import Parts, expect, pack
from careveil.aggregation.stages import CONTRIBUTE, Stage, Turn, pass_on
from careveil.aggregation.terms import MAX_SITES, Terms
from careveil.errors import CareveilError, InputError

try:
    import openfhe
except ImportError:
    raise CareveilError(
        "threshold aggregation needs OpenFHE, which loads on x86-64 Linux with Python 3.12 and glibc 2.38 or later; "
        "install careveil[threshold] there, or use masked or ckks, which give the same sums"
    ) from None

PLAIN_MODULUS = 2147352577
LIMB_BITS = 22
"""MAX_SITES limbs of this size add up to a quarter of the plain modulus at most."""


@cache
def context() -> Any:
    """OpenFHE picks the ring and the modulus that give 128-bit security for this many parties and additions."""
    parameters = openfhe.CCParamsBFVRNS()
    parameters.SetSecurityLevel(openfhe.HEStd_128_classic)
    parameters.SetPlaintextModulus(PLAIN_MODULUS)
    parameters.SetMultiplicativeDepth(0)
    parameters.SetEvalAddCount(MAX_SITES)
    parameters.SetThresholdNumOfParties(MAX_SITES)
    parameters.SetMultipartyMode(openfhe.NOISE_FLOODING_MULTIPARTY)
    made = openfhe.GenCryptoContext(parameters)
    # Each object that is read names its context. Ours has its tables; building them again is most of a read.
    openfhe.DisablePrecomputeCRTTablesAfterDeserializaton()
    for feature in (openfhe.PKE, openfhe.LEVELEDSHE, openfhe.ADVANCEDSHE, openfhe.MULTIPARTY):
        made.Enable(feature)
    return made


def _save(item: Any) -> bytes:
    return bytes(openfhe.Serialize(item, openfhe.BINARY))


def _load(read: Callable[[bytes, Any], Any], data: bytes) -> Any:
    ours = context()
    try:
        item = read(data, openfhe.BINARY)
    except (RuntimeError, ValueError, MemoryError):
        item = None
    if item is None or item.GetCryptoContext() is not ours:
        raise InputError("a threshold message holds something that is not a key or ciphertext of this scheme")
    return item


def _public_key(terms: Terms, parts: Parts) -> Any:
    return _load(openfhe.DeserializePublicKeyString, *expect(parts, 1))


def _ciphertexts(terms: Terms, parts: Parts) -> list[Any]:
    count = -(-terms.length * limb_count(LIMB_BITS) // context().GetRingDimension())
    return [_load(openfhe.DeserializeCiphertextString, part) for part in expect(parts, count)]


def _first_share(turn: Turn) -> tuple[Parts, Parts]:
    pair = context().KeyGen()
    return [_save(pair.publicKey)], [_save(pair.secretKey)]


def _share(turn: Turn) -> tuple[Parts, Parts]:
    if turn.site == turn.terms.sites[0]:
        return turn.request, turn.held(1)
    pair = context().MultipartyKeyGen(_public_key(turn.terms, turn.request), fresh=True)
    return [_save(pair.publicKey)], [_save(pair.secretKey)]


def _joint_key(terms: Terms, answers: list[Parts]) -> Parts:
    keys = (_public_key(terms, parts) for parts in answers)
    return [_save(reduce(lambda joint, key: context().MultiAddPubKeys(joint, key, "joint"), keys))]


def _contribute(turn: Turn) -> tuple[Parts, Parts]:
    share, joint = [*turn.held(1), *expect(turn.request, 1)] if turn.request else turn.held(2)
    key, size = _public_key(turn.terms, [joint]), context().GetRingDimension()
    limbs = split(turn.masked(), LIMB_BITS)
    plains = (context().MakeCoefPackedPlaintext(limbs[at : at + size].tolist()) for at in range(0, len(limbs), size))
    return [_save(context().Encrypt(key, plain)) for plain in plains], [share, joint]


def _add(terms: Terms, answers: list[Parts]) -> Parts:
    totals = _ciphertexts(terms, answers[0])
    for parts in answers[1:]:
        for total, ciphertext in zip(totals, _ciphertexts(terms, parts), strict=True):
            if ciphertext.GetKeyTag() != total.GetKeyTag():
                raise InputError("a site encrypted under a key other than the joint key")
            context().EvalAddInPlace(total, ciphertext)
    return [_save(total) for total in totals]


def _decrypt_partly(turn: Turn) -> tuple[Parts, Parts]:
    share = _load(openfhe.DeserializePrivateKeyString, turn.held(2)[0])
    first = turn.site == turn.terms.sites[0]
    decrypt = context().MultipartyDecryptLead if first else context().MultipartyDecryptMain
    return [_save(part) for part in decrypt(_ciphertexts(turn.terms, turn.request), share)], turn.secrets


def _fuse(terms: Terms, answers: list[Parts]) -> Parts:
    by_ciphertext = zip(*(_ciphertexts(terms, parts) for parts in answers), strict=True)
    limbs = [context().MultipartyDecryptFusion(list(parts)).GetCoefPackedValue() for parts in by_ciphertext]
    return pack(join(np.array(limbs, np.int64).ravel(), LIMB_BITS, terms.length))


STAGES = (
    Stage("first-share", _first_share, _public_key, pass_on, first_site_only=True),
    Stage("shares", _share, _public_key, _joint_key),
    Stage(CONTRIBUTE, _contribute, _ciphertexts, _add),
    Stage("open", _decrypt_partly, _ciphertexts, _fuse),
)
