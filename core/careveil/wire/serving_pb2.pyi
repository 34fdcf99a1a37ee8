from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class Listing(_message.Message):
    __slots__ = ("model", "version", "batch", "spec")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    batch: int
    spec: bytes
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ..., batch: _Optional[int] = ..., spec: _Optional[bytes] = ...) -> None: ...

class CircuitOffer(_message.Message):
    __slots__ = ("listing", "signature", "remaining")
    LISTING_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    listing: bytes
    signature: bytes
    remaining: int
    def __init__(self, listing: _Optional[bytes] = ..., signature: _Optional[bytes] = ..., remaining: _Optional[int] = ...) -> None: ...

class KeyUpload(_message.Message):
    __slots__ = ("evaluation_keys", "model", "version", "batch", "own_circuit")
    EVALUATION_KEYS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    OWN_CIRCUIT_FIELD_NUMBER: _ClassVar[int]
    evaluation_keys: bytes
    model: str
    version: int
    batch: int
    own_circuit: bytes
    def __init__(self, evaluation_keys: _Optional[bytes] = ..., model: _Optional[str] = ..., version: _Optional[int] = ..., batch: _Optional[int] = ..., own_circuit: _Optional[bytes] = ...) -> None: ...
