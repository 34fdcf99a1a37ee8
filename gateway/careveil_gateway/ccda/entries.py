"""What the entries of a document's sections say. Only the attributes named here are ever read."""

from collections.abc import Iterator
from typing import NamedTuple

from lxml.etree import QName
from lxml.etree import _Element as Element

from careveil.concepts import Code
from careveil.errors import InputError, TooLargeError
from careveil.facts import Comparator
from careveil_gateway.hl7v2 import timestamps
from careveil_gateway.intake.items import Statement
from careveil_gateway.intake.sources import Source

NAMESPACES = {"v3": "urn:hl7-org:v3", "sdtc": "urn:hl7-org:sdtc"}
MAX_MEMBERS = 2000
"""The sections of a document, and the elements directly within an act."""

_TEMPLATES = "2.16.840.1.113883.10.20.22.4."
_PROBLEM = "4"
_PROCEDURES = {"12", "13", "14"}
_WRAPPERS = {"3", "33", "34", "35", "36", "43", "49", "51", "65", "80"}
"""Concerns, encounters and lists of diagnoses or medications, whose content is in the acts that they hold."""
_NOT_READ = {
    **dict.fromkeys(("7", "30", "90"), "allergy"),
    **dict.fromkeys(("45", "46"), "family history"),
    **dict.fromkeys(("48", "108"), "advance directive"),
    **dict.fromkeys(("50", "135"), "equipment"),
    **dict.fromkeys(("39", "40", "41", "42", "44", "120", "121"), "plan or goal"),
    "52": "immunisation",
    "60": "insurance",
    "136": "risk",
}
_COUNTS = {"completed": True, "active": True, "suspended": True, "aborted": True} | dict.fromkeys(
    ("cancelled", "nullified", "obsolete", "new", "held"), False
)
_V3 = f"{{{NAMESPACES['v3']}}}"
_ACTS = [
    _V3 + name
    for name in ("act", "encounter", "observation", "organizer", "procedure", "substanceAdministration", "supply")
]
_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"


class Said(NamedTuple):
    name: str
    """What it is about and when. Not its id: systems reuse ids, and give one entry a new id in each document."""
    statement: Statement
    counts: bool


def acts(holder: Element) -> Iterator[Element]:
    """The acts in an entry. Panels and wrappers give way to their members; reasons and comments do not count."""
    for act in holder.iterchildren(*_ACTS):
        if len(act) > MAX_MEMBERS:
            raise TooLargeError(f"line {act.sourceline}: an act or panel may hold at most {MAX_MEMBERS:,} elements")
        is_group = _tag(act) == "organizer" or _templates(act) & _WRAPPERS
        links = act.findall("v3:component", NAMESPACES) + [
            link
            for link in act.findall("v3:entryRelationship", NAMESPACES)
            if link.get("typeCode") in ("SUBJ", "COMP") or link.find("*/v3:entryRelationship", NAMESPACES) is not None
        ]
        members = [it for link in links for it in acts(link)] if is_group and not _reason_to_pass(act) else []
        yield from members or [act]


def read_act(act: Element, source: Source) -> Said | str:
    """What the act says, or the kind of act that it is if it is not read."""
    tag, templates = _tag(act), _templates(act)
    if reason := _reason_to_pass(act):
        return reason
    value: float | str | tuple[Code, ...] | None = None
    unit = comparator = None
    if tag == "substanceAdministration":
        kind, coded = "medication", "v3:consumable/*/v3:manufacturedMaterial/v3:code"
    elif tag == "procedure" or templates & _PROCEDURES:
        kind, coded = "procedure", "v3:code"
    elif tag == "observation" and _PROBLEM in templates:
        kind, coded = "problem", "v3:value"
    elif tag == "observation":
        kind, coded = "observation", "v3:code"
        value, unit, comparator = _value(act.find("v3:value", NAMESPACES))
    else:
        return "encounter" if tag == "encounter" else "act with no result, diagnosis or treatment"
    if not (what := _codes(act.find(coded, NAMESPACES))):
        return f"{kind} with no code"
    start, end = _period(act)
    if kind == "observation":
        panel = next(act.iterancestors(_V3 + "organizer"), act)
        start, end = start or end or _period(panel)[0], None
    authored = min((it.get("value", "") for it in act.findall("v3:author/v3:time[@value]", NAMESPACES)), default=None)
    statement = Statement(
        what,
        timestamps.day(start, "effectiveTime", source),
        value,
        unit,
        comparator,
        end=timestamps.day(end, "effectiveTime/high", source),
        recorded=timestamps.day(authored, "author/time", source),
        is_blank=kind == "observation" and value is None,
    )
    return Said(f"{kind}|{what[0]}|{start}", statement, _counts(act, kind))


def attribute(element: Element, path: str, name: str = "value") -> str | None:
    found = element.find(path, NAMESPACES)
    return None if found is None else found.get(name, "").strip() or None


def _reason_to_pass(act: Element) -> str | None:
    if known := sorted(_templates(act) & _NOT_READ.keys()):
        return _NOT_READ[known[0]]
    if act.find("v3:subject", NAMESPACES) is not None:
        return "entry about someone else"
    # A prescription is an intent, and counts as it does in FHIR.
    moods = ("EVN", "INT") if _tag(act) == "substanceAdministration" else ("EVN",)
    return None if act.get("moodCode", "EVN") in moods else "plan or goal"


def _counts(act: Element, kind: str) -> bool:
    status = attribute(act, "v3:statusCode", "code") or "completed"
    if status not in _COUNTS:
        raise InputError(f"its statusCode is not known; it must be one of {', '.join(_COUNTS)}")
    # A concern that is nullified, or a diagnosis that is negated, takes what it holds with it.
    holders = [act, *act.iterancestors(*_ACTS, "{*}entryRelationship")]
    is_denied = any(
        it.get("negationInd") in ("true", "1") or attribute(it, "v3:statusCode", "code") == "nullified"
        for it in holders
    )
    return _COUNTS[status] and not is_denied and (kind, status) != ("observation", "aborted")


def _period(act: Element) -> tuple[str | None, str | None]:
    """A medication has a second effectiveTime, with an operator, for how often it is taken."""
    for time in act.findall("v3:effectiveTime", NAMESPACES):
        if time.get("operator") != "A" and _type(time) not in ("PIVL_TS", "EIVL_TS"):
            start = attribute(time, ".") or attribute(time, "v3:low") or attribute(time, "v3:center")
            return start, attribute(time, "v3:high")
    return None, None


def _value(value: Element | None) -> tuple[float | str | tuple[Code, ...] | None, str | None, Comparator | None]:
    """No codes at all stand for a value that cannot be kept, such as a range."""
    if value is None:
        return None, None, None
    if _type(value) == "IVL_PQ":
        # "Less than" is written as an interval that is open, or starts at zero, below.
        low, high = attribute(value, "v3:low"), attribute(value, "v3:high")
        if high and (low is None or not low.strip("0.")):
            is_strict = attribute(value, "v3:high", "inclusive") == "false"
            return high, attribute(value, "v3:high", "unit"), "<" if is_strict else "<="
        if low and high is None:
            is_strict = attribute(value, "v3:low", "inclusive") == "false"
            return low, attribute(value, "v3:low", "unit"), ">" if is_strict else ">="
        return (), None, None
    if _type(value) in ("ST", "ED"):
        return (value.text or "").strip() or None, None, None
    return attribute(value, ".") or _codes(value) or None, attribute(value, ".", "unit"), None


def _codes(coded: Element | None) -> tuple[Code, ...]:
    every = [] if coded is None else [coded, *coded.findall("v3:translation", NAMESPACES)]
    named = ((attribute(it, ".", "codeSystem"), attribute(it, ".", "code")) for it in every)
    return tuple(Code(f"urn:oid:{system}" if system else "", code) for system, code in named if code)


def _templates(act: Element) -> set[str]:
    return {it.get("root", "").removeprefix(_TEMPLATES) for it in act.findall("v3:templateId", NAMESPACES)}


def _tag(element: Element) -> str:
    return QName(element).localname


def _type(element: Element) -> str:
    return element.get(_TYPE, "").rpartition(":")[2]
