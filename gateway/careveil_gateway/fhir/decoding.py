"""Decoding JSON into the allow-listed types, with errors that quote nothing."""

import re
from typing import TypeVar

import msgspec
from msgspec import Raw

from careveil.errors import InputError, TooLargeError
from careveil_gateway.fhir import resources as r4

T = TypeVar("T")

_TYPE_FIRST = re.compile(rb'\s*\{\s*"resourceType"\s*:\s*"([A-Za-z]{1,50})"')

HEAD = msgspec.json.Decoder(r4.Head)
DECODERS = {kind: msgspec.json.Decoder(shape) for kind, shape in r4.TYPES.items()}


def type_of(content: bytes | Raw) -> str:
    """The resourceType. It nearly always comes first, and then the rest is neither read nor checked."""
    return found[1].decode() if (found := _TYPE_FIRST.match(content)) else decode(HEAD, content).resource_type


def decode(decoder: msgspec.json.Decoder[T], content: bytes | Raw) -> T:
    try:
        return decoder.decode(content)
    except msgspec.ValidationError as error:
        # The library's text can quote a value, so only the path is passed on. It is made of our own field names.
        path = str(error).rpartition(" - at `$")[2][:-1].lstrip(".") if " - at `$" in str(error) else ""
        raise InputError(f"{path or 'the resource'} does not have the type that FHIR R4 gives it") from None
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)$", str(error))
        where = f"at line {bytes(content)[: int(byte[1])].count(10) + 1}, byte {byte[1]}" if byte else "and cut short"
        raise InputError(f"the JSON is malformed {where}") from None
    except UnicodeDecodeError:
        raise InputError("the text is not UTF-8, as FHIR requires") from None
    except RecursionError:
        raise TooLargeError("the JSON is nested too deeply; 500 levels are always read") from None
