"""What a Consent says about training.

Where it is in doubt the answer is no: any refusal of research within the resource opts the patient out, and only an
active, dated permission opts them in again.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from careveil.errors import InputError
from careveil_gateway.fhir import resources as r4
from careveil_gateway.fhir.clinical import MAX_DEPTH
from careveil_gateway.fhir.statuses import refuse_modifiers
from careveil_gateway.intake.sources import Source, now

_RESEARCH = {"HRESCH", "CLINTRCH", "BIORCH", "DSRCH", "POARCH", "TRANSRCH"}
_POLICIES = {"OPTIN": "permit", "OPTINR": "permit", "OPTOUT": "deny", "OPTOUTE": "deny"}


def decision(consent: r4.Consent, source: Source) -> tuple[bool, str] | None:
    """Whether training is allowed, and since when. None if the consent is not about research."""
    policy = next((_POLICIES[it.code] for it in consent.policy_rule.coding if it.code in _POLICIES), "")
    is_research = any(coding.code == "research" for coding in consent.scope.coding)
    rulings = set(_rulings(consent.provision, policy, is_research, 1))
    if not rulings:
        return None
    if not rulings <= {"permit", "deny"}:
        raise InputError("a Consent about research needs provision.type or a policyRule of OPTIN or OPTOUT")
    given = consent.date_time and source.instant(consent.date_time, "Consent.dateTime")
    changed = consent.meta.last_updated and source.instant(consent.meta.last_updated, "meta.lastUpdated")
    end = source.day(consent.provision.period.end, "Consent.provision.period")
    has_ended = consent.status == "inactive" or (end is not None and end < now()[: len(end)])
    if "deny" in rulings and has_ended:
        return None
    if rulings == {"permit"} and consent.status == "active" and not has_ended:
        if not (since := given or changed):
            raise InputError("a Consent that permits research needs its dateTime, or it could undo a later refusal")
        # Each time that it was sent again, it would be the latest word. A day allows for clocks and time zones.
        if since > (datetime.now(UTC) + timedelta(1)).isoformat():
            raise InputError("a Consent that permits research is dated in the future, so it could undo a later refusal")
        return True, min(since, now())
    # The tilde sorts a refusal after any permission of the same day.
    return False, min(f"{max(given or '', changed or '')}~", now())


def _rulings(provision: r4.Provision, inherited: str, is_research: bool, depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"provisions may be nested at most {MAX_DEPTH} deep")
    refuse_modifiers([provision])
    ruling = provision.type or inherited
    if provision.purpose:
        is_research = any(purpose.code in _RESEARCH for purpose in provision.purpose)
    if is_research and (ruling or not provision.provision):
        yield ruling
    exception = {"permit": "deny", "deny": "permit"}.get(ruling, "")
    for nested in provision.provision:
        yield from _rulings(nested, exception, is_research, depth + 1)
