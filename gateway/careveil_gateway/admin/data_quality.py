"""What each source has given and what of it was dropped, and mapping a dropped code."""

import json
import re
import threading
from collections import Counter
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice

import yaml

from careveil.concepts import SITE_FILE, Catalogue, Code, Concept
from careveil.contracts.data_quality import (
    PATIENTS_A_COUNT,
    CodeMapping,
    DroppedCode,
    HeldCounts,
    KeptConcept,
    MappingChoice,
    SourceQuality,
)
from careveil.errors import ConflictError, InputError, NotFoundError
from careveil.files import write_private
from careveil_gateway.intake.feeds import LEAST_PATIENTS, codes_behind, yields_of_source
from careveil_gateway.intake.report import Unmapped
from careveil_gateway.pull.watching import states_of_sources
from careveil_gateway.service import Gateway

_MOST_LISTED = 200
_SUGGESTED = 3
_VAGUE = {"tot", "total", "score", "status"}
"""Words that suggest nothing by themselves."""
_editing = threading.Lock()


def quality_of(gateway: Gateway, user: str, source: str) -> SourceQuality:
    """Counts are perturbed: two exact ones, of two concepts or of two days, would give one patient's diagnosis."""
    from careveil.privacy.disclosure import Disclosure  # It loads SciPy, which intake does not need.

    catalogue, kept, dropped = gateway.catalogue, Counter[str](), Counter[str]()
    patients = holding = 0
    with gateway.database.read() as connection:
        state = next((it for it in states_of_sources(gateway, connection) if it.name == source), None)
        if state is None:
            raise NotFoundError("no source of that name has sent anything, or is in the settings")
        everyone = yields_of_source(connection, gateway.keys, source)
        while some := dict(islice(everyone, PATIENTS_A_COUNT)):
            sent = {"patients": {patient: list(each.kept) for patient, each in some.items()}}
            held = HeldCounts.model_validate(gateway.edge.call(user, "POST", "facts/counts", json=sent))
            patients += len(some)
            holding += held.patients
            kept.update(held.concepts)
            dropped.update(key for each in some.values() for key in each.dropped)
        common = [key for key, count in dropped.most_common() if count >= LEAST_PATIENTS]
        codes = codes_behind(connection, gateway.keys, common)
        meanings = {key: _meaning(code, catalogue) for key, code in codes.items()}
        # Of a code that has been mapped since, only those count who still lack its concept.
        mapped, lacking = {key for key, names in meanings.items() if names}, Counter[str]()
        for _, each in yields_of_source(connection, gateway.keys, source) if mapped else ():
            lacking.update(key for key in each.dropped & mapped if each.kept.isdisjoint(meanings[key] or ()))
    counts = {key: lacking[key] if key in mapped else dropped[key] for key in codes if meanings[key] != []}
    disclosure = Disclosure(gateway.keys.digest("disclosure").encode())
    # Any change redraws the noise of every count, or those that moved would show what a patient gained or lost.
    whole = gateway.keys.digest(repr((patients, sorted(kept.items()), sorted(counts.items()))))

    def told(name: str, count: int) -> int | None:
        return disclosure.count(f"{source} {name}", count, f"{name} among {whole}")

    shown = {key: told(key, count) for key, count in counts.items() if count}
    listed = sorted(shown, key=lambda key: (-(shown[key] or 0), codes[key]))
    concepts = [
        KeptConcept(label=catalogue[name].label, patients=told(name, count))
        for name, count in kept.items()
        if name in catalogue and count >= LEAST_PATIENTS
    ]
    return SourceQuality(
        state=state,
        patients=holding and told("", holding),
        kept=sorted(concepts, key=lambda it: (-(it.patients or 0), it.label)),
        dropped=[_dropped(key, codes[key], shown[key], meanings[key], catalogue) for key in listed[:_MOST_LISTED]],
        further=len(listed[_MOST_LISTED:]),
        rare=len(dropped) - len(common),
        concepts=[_choice(it) for it in catalogue.values()],
    )


def _choice(concept: Concept) -> MappingChoice:
    return MappingChoice(value=concept.name, label=concept.label)


def _code(text: str) -> Code:
    system, _, code = text.partition("|")
    return Code(system, code)


def _meaning(dropped: Unmapped, catalogue: Catalogue) -> list[str] | None:
    """None while it is unmapped. Otherwise the concepts that it now gives, where that is known."""
    kind, text, within = dropped
    if kind == "code":
        return [it.name for it in catalogue.find([_code(text)])] or None
    if kind == "answer":
        return [within] if within not in catalogue or catalogue.answers[within].find([_code(text)]) else None
    if kind == "unit":
        return [] if text.strip().lower() in catalogue.units else None
    form = catalogue.forms.get(within or text)
    is_known = form and (kind == "questionnaire" or text in form.items or {text, _code(text).code} & {*form.answers})
    return [] if is_known else None


def _dropped(
    key: str, code: Unmapped, count: int | None, meaning: list[str] | None, catalogue: Catalogue
) -> DroppedCode:
    choices: list[MappingChoice] = []
    concept = catalogue.get(code.within) if code.kind == "answer" else None
    if concept and not concept.range:
        choices = [MappingChoice(value=it, label=it) for it in concept.categories or ("present", "absent")]
    elif code.kind == "code" and not meaning:
        choices = [_choice(it) for it in suggestions(_code(code.code), catalogue)]
    mapped_to = [catalogue[it].label for it in meaning or () if it in catalogue]
    if concept and meaning:
        mapped_to = [f"{concept.label}: {it}" for it in catalogue.answers[concept.name].find([_code(code.code)])]
    return DroppedCode(
        key=key,
        kind=code.kind,
        code=code.code,
        within=concept.label if concept else code.within,
        patients=count,
        mapped_to=mapped_to,
        suggestions=choices,
    )


def suggestions(code: Code, catalogue: Catalogue) -> list[Concept]:
    """What the code means in a standard system, and then the concepts whose names it resembles."""
    usual = ["http://loinc.org"] * bool(re.fullmatch(r"\d{3,7}-\d", code.code))
    usual += ["http://snomed.info/sct"] * bool(re.fullmatch(r"\d{6,18}", code.code))
    usual += ["http://hl7.org/fhir/sid/icd-10"] * bool(re.fullmatch(r"[A-Z]\d\d(\.?\d{1,4})?", code.code))
    usual += ["http://www.whocc.no/atc"] * bool(re.fullmatch(r"[A-Z]\d\d[A-Z]{2}\d\d", code.code))
    found = catalogue.find([Code(system, code.code) for system in usual])
    if not usual and (telling := (words := _words(code.code)) - _VAGUE):
        names = {it: own for it in catalogue.values() if _likeness(telling, own := _words(f"{it.name} {it.label}"))}
        alike = {it: like for it in names if (like := _likeness(words, names[it])) >= 0.4}
        found = sorted(alike, key=lambda it: -alike[it] - _likeness(_words(it.name) or names[it], words))
    return found[:_SUGGESTED]


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]{3,}\d?(?![a-z])|[A-Za-z][a-z]{2,}\d?", text)}


def _likeness(words: set[str], names: set[str]) -> float:
    """The share of the words that are among the names, whole, cut short or spelt a little otherwise."""

    def like(word: str, name: str) -> float:
        if name.startswith(word):
            return 1.0 if name == word else 0.8
        return 0.8 if name[:2] == word[:2] and SequenceMatcher(None, word, name).ratio() >= 0.8 else 0.0

    return sum(max((like(word, name) for name in names), default=0.0) for word in words) / len(words)


def map_code(gateway: Gateway, user: str, mapping: CodeMapping) -> None:
    """Add a line to the site's mapping file, and leave the rest of it as it was written."""
    with _editing, gateway.database.write() as connection:
        catalogue, value = gateway.catalogue, mapping.value.strip()
        code = codes_behind(connection, gateway.keys, [mapping.key]).get(mapping.key)
        if code is None or code.kind not in ("code", "answer"):
            raise NotFoundError(f"no such code or answer has been dropped; map anything else in {SITE_FILE}")
        if _meaning(code, catalogue) is not None:
            raise ConflictError(f"that code is mapped already; change it in {SITE_FILE}")
        if code.kind == "code" and value not in catalogue:
            value = _name_of(value, catalogue)
        if code.kind == "answer":
            concept = catalogue[code.within]
            allowed = concept.categories or ("present", "absent")
            if not (re.fullmatch(r"-?\d+(\.\d+)?", value) if concept.range else value in allowed):
                raise InputError(f"{concept.label} takes {'a number' if concept.range else ', '.join(allowed)}")
        path = gateway.directory / SITE_FILE
        place = ["codes", code.code] if code.kind == "code" else ["answers", code.within, code.code]
        try:
            text = path.read_text("utf-8-sig") if path.exists() else "version: 1\n"
            mode = path.stat().st_mode if path.exists() else 0o644
            write_private(path, with_entry(text, place, value).encode())
            path.chmod(mode)
        except (OSError, UnicodeError):
            raise ConflictError(f"the gateway cannot write {SITE_FILE} here; add the code to it by hand") from None
        gateway.audit.record(connection, user, "concepts.map", [], kind=code.kind, to=value)


def _name_of(typed: str, catalogue: Catalogue) -> str:
    """The page shows concepts by their labels, so that is what people type."""
    names = [it.name for it in catalogue.values() if typed.casefold() in (it.name.casefold(), it.label.casefold())]
    if len(names) > 1:
        raise InputError(f"several concepts are called that; choose one of {', '.join(names)}")
    if not names:
        raise InputError(f"there is no concept of that name; choose one of the list, or define it in {SITE_FILE}")
    return names[0]


def with_entry(text: str, place: list[str], value: str) -> str:
    """YAML with a value at this path of keys. Comments stay, unless the file's style leaves no line to add."""
    wanted = inner = yaml.load(text, yaml.BaseLoader)
    for key in place[:-1]:
        inner[key] = inner = inner.get(key) or {}
    inner[place[-1]] = value
    node, rest, lines = yaml.compose(text, yaml.BaseLoader), place, text.splitlines()
    at, column = len(lines), node.start_mark.column if node else 0
    while found := isinstance(node, yaml.MappingNode) and [it for it in node.value if it[0].value == rest[0]]:
        name, node = found[-1]
        at, column = name.start_mark.line + 1, name.start_mark.column + 2
        if len(rest) == 1:  # A drafted line that nobody has filled in.
            at, column = at - 1, column - 2
            del lines[at]
            break
        rest = rest[1:]
        if isinstance(node, yaml.MappingNode) and node.value:
            column = node.value[0][0].start_mark.column
    names = (key if key.isidentifier() else json.dumps(key) for key in rest)
    added = [f"{' ' * (column + 2 * depth)}{name}:" for depth, name in enumerate(names)]
    lines[at:at] = [*added[:-1], f"{added[-1]} {json.dumps(value)}"]
    edited = "\n".join(lines) + "\n"
    with suppress(yaml.YAMLError):
        if yaml.load(edited, yaml.BaseLoader) == wanted:
            return edited
    return yaml.safe_dump(wanted, sort_keys=False)
