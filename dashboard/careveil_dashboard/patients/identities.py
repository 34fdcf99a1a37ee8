"""Names and record numbers. The gateway alone has them, and audits each look-up under the user's name."""

from collections.abc import Sequence

from pydantic import BaseModel

from careveil.errors import UnavailableError
from careveil_dashboard.questions import ask


class Identity(BaseModel):
    patient: str
    record_number: str | None = None
    name: str | None = None


class _Pseudonyms(BaseModel):
    patients: Sequence[str]


class _Search(BaseModel):
    text: str


class _Answer(BaseModel):
    identities: list[Identity]


def look_up(patients: Sequence[str]) -> dict[str, Identity] | None:
    """By pseudonym. None if the gateway is down, which need not hide the rest of a page."""
    try:
        return _identities("lookup", _Pseudonyms(patients=patients)) if patients else {}
    except UnavailableError:
        return None


def search(text: str) -> dict[str, Identity]:
    return _identities("search", _Search(text=text))


def _identities(question: str, body: BaseModel) -> dict[str, Identity]:
    answer = ask(_Answer, "POST", "identities", question, of="gateway", body=body)
    return {identity.patient: identity for identity in answer.identities}
