"""Names and record numbers. The gateway alone has them, and audits each look-up under the user's name."""

from collections.abc import Sequence

from pydantic import BaseModel

from careveil.errors import UnavailableError
from careveil.service.access import current_user
from careveil_dashboard.service import Dashboard


class Identity(BaseModel):
    patient: str
    record_number: str | None = None
    name: str | None = None


class _Answer(BaseModel):
    identities: list[Identity]


def look_up(patients: Sequence[str]) -> dict[str, Identity] | None:
    """By pseudonym. None if the gateway is down, which need not hide the rest of a page."""
    try:
        return _ask("lookup", {"patients": patients}) if patients else {}
    except UnavailableError:
        return None


def search(text: str) -> dict[str, Identity]:
    return _ask("search", {"text": text})


def _ask(question: str, body: object) -> dict[str, Identity]:
    answer = Dashboard.current().gateway.call("POST", f"/api/v1/identities/{question}", current_user().token, json=body)
    return {identity.patient: identity for identity in _Answer.model_validate_json(answer.content).identities}
