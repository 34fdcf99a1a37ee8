import base64
import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from careveil.roles import Role
from careveil.service.tokens import SignInError, Tokens


@pytest.fixture
def tokens(make_node):
    return Tokens(make_node("north"))


def test_a_token_names_its_user_and_roles(tokens):
    user = tokens.check(tokens.issue("dr-ng", [Role.CLINICIAN]))
    assert (user.name, user.roles) == ("dr-ng", {Role.CLINICIAN})
    assert user.token not in repr(user)


def test_an_expired_token_is_refused(tokens):
    with pytest.raises(SignInError):
        tokens.check(tokens.issue("dr-ng", [Role.CLINICIAN], timedelta(seconds=-5)))


def test_another_nodes_token_is_refused(tokens, make_node):
    with pytest.raises(SignInError):
        tokens.check(Tokens(make_node("south")).issue("dr-ng", [Role.CLINICIAN]))


def test_an_unsigned_token_is_refused(tokens):
    header = base64.urlsafe_b64encode(json.dumps({"alg": "none"}).encode()).rstrip(b"=").decode()
    claims = tokens.issue("dr-ng", [Role.CLINICIAN]).split(".")[1]
    with pytest.raises(SignInError):
        tokens.check(f"{header}.{claims}.")


@given(
    parts=st.lists(st.binary(max_size=30) | st.sampled_from([b"{}", b"[]", b"1", b'{"alg":"HS256"}', b'{"alg":[]}']))
)
def test_junk_is_refused_cleanly(tokens, parts):
    with pytest.raises(SignInError):
        tokens.check(".".join(base64.urlsafe_b64encode(part).rstrip(b"=").decode() for part in parts))
