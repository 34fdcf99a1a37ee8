"""The encrypted gradient against a hand calculation, and what its messages show."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tenseal import sealapi

from careveil.encrypted_training.owner import Owner
from careveil.encrypted_training.scales import check_room, grid_of
from careveil.encrypted_training.server import Server
from careveil.encrypted_training.shape import REPLY_LEVEL, Shape
from careveil.encrypted_training.step import Examples, Step
from careveil.errors import InputError, RefusedError, TooLargeError
from careveil.he import serial
from careveil.he.envelope import Envelope

MIXED, NETWORK = Shape(7, (True, False)), Shape(6, (False,), units=8, lanes=2)
CUBIC = [0.4, 1.2, 0.3, -0.8]


@cache
def sides(shape):
    owner = Owner(shape)
    return Owner.from_bytes(owner.to_bytes()), Server(owner.evaluation_keys())


def problem(shape, rows, seed=0):
    random = np.random.default_rng(seed)
    y = np.where(random.random((rows, shape.scores)) < 0.2, np.nan, random.integers(2, size=(rows, shape.scores)))
    examples = Examples.of(random.normal(size=(rows, shape.columns)), y, random.random((rows, 1)))
    weights = random.normal(0, 0.15, (shape.scores, shape.units, shape.columns))
    return examples, Step(shape, weights, np.tile(CUBIC, (shape.scores, 1)))


def reply_to(step, examples):
    (owner, server), rows = sides(step.shape), step.shape.rows
    blocks = [server.load(owner.encrypt_block(examples[at : at + rows])) for at in range(0, len(examples), rows)]
    return server.gradient(owner.request(step), lambda: blocks)


def by_hand(step, examples):
    gradient = np.zeros_like(step.weights)
    for x, ys, counts in zip(examples.x, examples.y, examples.counts, strict=True):
        for score, (y, count) in enumerate(zip(ys, counts, strict=True)):
            z = step.weights[score] @ x
            if step.shape.is_network:
                signs = np.array([1, 1, -1, -1, 1, 1, -1, -1])
                gradient[score] += count * (signs @ z**2 - y) * np.outer(2 * signs * z, x)
            else:
                fitted = np.polyval(CUBIC[::-1], z) if step.shape.cubic[score] else z
                gradient[score] += count * (fitted - y) * x
    return gradient


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.sampled_from([MIXED, NETWORK]), st.integers(1, 5000), st.integers(0, 1000))
def test_the_gradient_from_ciphertexts_is_the_one_by_hand(shape, rows, seed):
    examples, step = problem(shape, rows, seed)
    expected = by_hand(step, examples)

    found = sides(shape)[0].raw_gradient(reply_to(step, examples))

    np.testing.assert_allclose(step.gradient(examples), expected, atol=1e-8)
    np.testing.assert_allclose(found, expected, atol=grid_of(step, examples) / 8)


@pytest.mark.parametrize("shape", [MIXED, NETWORK])
def test_two_encryptions_round_alike_so_the_noise_is_gone(shape):
    examples, step = problem(shape, shape.rows + 5)
    owner, grid = sides(shape)[0], grid_of(step, examples)
    replies = [reply_to(step, examples) for _ in range(2)]

    raw, rounded = [owner.raw_gradient(each) for each in replies], [owner.gradient(each, grid) for each in replies]

    assert 0 < np.std(raw[0] - raw[1]) < grid / 32
    clear_of_an_edge = np.abs(raw[0] / grid % 1 - 0.5) > 0.15
    assert (rounded[0] == rounded[1])[clear_of_an_edge].all()
    assert (rounded[0] % grid == 0).all()


@pytest.mark.parametrize("shape", [MIXED, NETWORK])
def test_every_slot_of_a_reply_is_a_whole_sum(shape):
    examples, step = problem(shape, 300)
    owner = sides(shape)[0]
    for part in shape.open_reply(reply_to(step, examples), owner.key_id).parts:
        plain = sealapi.Plaintext()
        owner._decryptor.decrypt(serial.load_ciphertext(shape.ring, part, REPLY_LEVEL, seeded=False), plain)
        copies = shape.ring.decode(plain, shape.ring.slots).reshape(-1, shape.period * shape.lanes)
        assert np.abs(copies - copies[0]).max() < 1e-4 * np.abs(copies[0]).max()


def test_no_message_holds_the_key_or_the_number_of_rows():
    (examples, step), owner = problem(MIXED, 9), sides(MIXED)[0]
    secret = bytes(Envelope.open(owner.to_bytes(), "store key").parts[1])[100:164]
    block = owner.encrypt_block(examples)

    assert not any(secret in message for message in (owner.evaluation_keys(), block, owner.request(step)))
    assert MIXED.open_block(block, owner.key_id).rows == 0
    assert len(block) == pytest.approx(len(owner.encrypt_block(problem(MIXED, 4096)[0])), rel=0.002)


def test_a_gradient_that_would_overflow_is_refused_and_really_would():
    examples, step = problem(MIXED, 200)
    check_room(step, examples)
    wild = replace(step, weights=step.weights * 1000)

    with pytest.raises(RefusedError, match="could overflow"):
        check_room(wild, examples)
    found = sides(MIXED)[0].raw_gradient(reply_to(wild, examples))
    assert not np.allclose(found[0], wild.gradient(examples)[0], rtol=0.5)


def test_bytes_that_do_not_belong_are_refused():
    (examples, step), (owner, server) = problem(MIXED, 9), sides(MIXED)
    block, request = owner.encrypt_block(examples), owner.request(step)
    opened = MIXED.open_block(block, owner.key_id)
    for bad, why in [
        (block[:-9], "damaged"),
        (request, "not a Careveil block"),
        (Owner(MIXED).encrypt_block(examples), "another key"),
        (replace(opened, parts=opened.parts[1:]).to_bytes(), "number of ciphertexts"),
        (replace(opened, parts=[b"junk"] * len(opened.parts)).to_bytes(), "damaged"),
    ]:
        with pytest.raises(InputError, match=why):
            server.load(bad)
    with pytest.raises(TooLargeError):
        server.load(block * 3)
    with pytest.raises(InputError, match="no rows"):
        server.gradient(request, list)


@pytest.mark.parametrize(
    "shape",
    [b'{"columns":257,"cubic":[true]}', b'{"columns":3,"cubic":[false],"units":12}', b'{"columns":3,"cubic":[]}', b"["],
)
def test_a_shape_past_the_limits_is_refused(shape):
    with pytest.raises(InputError):
        Shape.from_bytes(shape)
