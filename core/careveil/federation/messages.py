"""A run's position and state as versioned bytes: MessagePack that holds only numbers and arrays of numbers."""

from dataclasses import dataclass
from typing import Literal, Self

import msgspec
import numpy as np

from careveil.errors import InputError
from careveil.federation.stages import State


class _Array(msgspec.Struct, array_like=True):
    dtype: Literal["<f8", "<f4", "<i8", "<i4", "|u1", "|b1"]
    shape: tuple[int, ...]
    content: bytes


class _Stored(msgspec.Struct):
    version: Literal[1]
    study: str
    number: int
    round: int
    turn: int
    state: dict[str, _Array]


@dataclass(frozen=True)
class Position:
    """Where a run stands. With the whole state it is the coordinator's record; with the public part, its request."""

    study: str
    """The study's digest."""
    number: int
    """Counts the sums asked for, abandoned ones included, from 1. It never repeats within a run."""
    round: int
    """The planned round, from 0. Early stopping skips some."""
    turn: int
    """Where sites take turns within a round, whose turn it is."""
    state: State

    def to_bytes(self) -> bytes:
        arrays = {name: np.asarray(array) for name, array in self.state.items()}
        state = {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}
        return msgspec.msgpack.encode({"version": 1, **vars(self), "state": state})

    @classmethod
    def from_bytes(cls, content: bytes, study: str) -> Self:
        try:
            stored = msgspec.msgpack.decode(content, type=_Stored)
            state = {name: np.frombuffer(a.content, a.dtype).reshape(a.shape) for name, a in stored.state.items()}
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError("the state of the run is damaged, or was written by another version") from error
        if stored.study != study:
            raise InputError("the state of the run belongs to another study")
        return cls(study, stored.number, stored.round, stored.turn, state)
