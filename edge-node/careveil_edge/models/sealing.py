"""The site's own models as the registry keeps them: encrypted and authenticated under a key that stays here."""

from typing import TYPE_CHECKING

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from careveil.errors import RefusedError

if TYPE_CHECKING:
    from careveil_edge.service import Edge

_HEADER = b"careveil sealed model 1\n"


def seal(edge: "Edge", model: bytes) -> bytes:
    """The same model gives the same bytes, so a registration that is repeated makes no second version."""
    return _HEADER + _cipher(edge).encrypt(model, [_HEADER])


def unseal(edge: "Edge", sealed: bytes) -> bytes:
    try:
        return _cipher(edge).decrypt(sealed.removeprefix(_HEADER), [_HEADER])
    except InvalidTag:
        raise RefusedError("the model was not sealed under this site's key, or is of a newer format") from None


def _cipher(edge: "Edge") -> AESSIV:
    return AESSIV(edge.secret("sealed-models"))
