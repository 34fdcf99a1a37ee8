"""Which resources count: their statuses, and the elements that would change their meaning."""

import re
from collections.abc import Iterable

from careveil.errors import InputError
from careveil_gateway.fhir import resources as r4

# For each element, the codes that count and those that do not. Any other code, `unknown` included, is rejected.
_CODES = {
    "Observation.status": ("final amended corrected preliminary", "registered cancelled entered-in-error"),
    "Condition.verificationStatus": ("confirmed", "unconfirmed provisional differential refuted entered-in-error"),
    "Condition.clinicalStatus": ("active recurrence relapse inactive remission resolved", ""),
    "Procedure.status": ("completed in-progress on-hold stopped", "preparation not-done entered-in-error"),
    "MedicationRequest.status": ("active completed on-hold stopped", "draft cancelled entered-in-error"),
    "MedicationRequest.intent": (
        "order original-order reflex-order filler-order instance-order",
        "proposal plan option",
    ),
    "MedicationStatement.status": ("active completed on-hold stopped", "intended not-taken entered-in-error"),
    "MedicationAdministration.status": ("completed in-progress on-hold stopped", "not-done entered-in-error"),
    "MedicationDispense.status": (
        "completed",
        "preparation in-progress on-hold cancelled stopped declined entered-in-error",
    ),
    "QuestionnaireResponse.status": ("completed amended", "in-progress stopped entered-in-error"),
    "Consent.status": ("active rejected inactive", "draft proposed entered-in-error"),
}
_COUNTS = {
    element: dict.fromkeys(yes.split(), True) | dict.fromkeys(no.split(), False)
    for element, (yes, no) in _CODES.items()
}
# An error may quote a term of a vocabulary, but nothing shaped like a name, a number or free text.
_TERM = re.compile(r"[a-z][a-z-]{1,23}|https?://(?!.*\d{3})[A-Za-z0-9./-]{1,120}")


def counts(kind: str, resource: r4.Clinical | r4.Consent) -> bool:
    if isinstance(resource, r4.Condition):
        _coded_status("Condition.clinicalStatus", resource.clinical_status)
        return _coded_status("Condition.verificationStatus", resource.verification_status)
    happened = _status(f"{kind}.status", resource.status)
    if kind == "MedicationRequest" and isinstance(resource, r4.MedicationUse):
        return _status("MedicationRequest.intent", resource.intent) and happened and not resource.do_not_perform
    return happened


def refuse_modifiers(elements: Iterable[r4.Backbone]) -> None:
    for element in elements:
        if element.modifier_extension:
            name = quoted(element.modifier_extension[0].url)
            raise InputError(f"the modifierExtension{name} is not known, and could change the meaning")
        if isinstance(element, r4.Resource) and element.implicit_rules:
            raise InputError("its implicitRules are not known, and could change the meaning")


def quoted(term: str) -> str:
    return f' "{term}"' if _TERM.fullmatch(term) else ""


def _status(element: str, code: str) -> bool:
    known = _COUNTS[element]
    if code not in known:
        problem = f"{quoted(code)} is not known" if code else " is missing"
        raise InputError(f"{element}{problem}; it must be one of {', '.join(known)}")
    return known[code]


def _coded_status(element: str, status: r4.Coded | None) -> bool:
    if status is None:
        return True
    codes = [coding.code for coding in status.coding]
    return _status(element, next((code for code in codes if code in _COUNTS[element]), codes[0] if codes else ""))
