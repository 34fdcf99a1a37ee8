"""From a questionnaire's answers to its scales. The answers themselves are not kept."""

import math
import re
from functools import lru_cache

from careveil.concepts import Catalogue, Form
from careveil.errors import InputError, NotFoundError
from careveil.facts import Fact
from careveil.questionnaires import find_instrument, instruments
from careveil_gateway.intake.items import Answers
from careveil_gateway.intake.report import Report, Unmapped

_ITEM_NUMBER = re.compile(r"(?:q|item)?[-_ ]?(\d{1,3})", re.ASCII | re.IGNORECASE)
_SCORE = re.compile(r"\d{1,2}", re.ASCII)


def score(given: Answers, catalogue: Catalogue, report: Report) -> list[Fact]:
    name = next(iter(given.names), "").partition("|")[0][:200]
    form = _form(given.names, catalogue)
    if form is None:
        report.drop(Unmapped("questionnaire", name))
        for item in given.answers:
            report.drop(Unmapped("item", item[:200], name))
        return []
    instrument = instruments()[form.instrument]
    answers: dict[int, float] = {}
    for item, answer in given.answers.items():
        number = form.items.get(item) or form.items.get(item.rpartition("/")[2]) or _numbered(item)
        if number is None or number not in instrument.items:
            report.drop(Unmapped("item", item[:200], name))
            continue
        if isinstance(answer, str):
            if answer not in form.answers and not _SCORE.fullmatch(answer):
                raise InputError(
                    f"the answer to item {number} of {instrument.label} is not a score; "
                    "give its code one under `answers` in the site's concepts.yaml"
                )
            answer = form.answers[answer] if answer in form.answers else int(answer)
        if math.isnan(answer) or answers.setdefault(number, answer) != answer:
            raise InputError(f"item {number} of {instrument.label} has several answers")
    if given.date is None:
        raise InputError(f"the answers to {instrument.label} have no date")
    return [Fact(instrument.concept(scale), given.date, value) for scale, value in instrument.score(answers).items()]


@lru_cache(maxsize=1024)
def _numbered(item: str) -> int | None:
    return int(found[1]) if (found := _ITEM_NUMBER.fullmatch(item)) else None


@lru_cache(maxsize=256)
def _form(names: tuple[str, ...], catalogue: Catalogue) -> Form | None:
    for name in names:
        unversioned = name.partition("|")[0]
        last = unversioned.rpartition("/")[2]
        for spelling in (name, unversioned, last):
            if spelling in catalogue.forms:
                return catalogue.forms[spelling]
        try:
            instrument = find_instrument(last).name
        except NotFoundError:
            continue
        return catalogue.forms.get(instrument, Form(instrument, {}, {}))
    return None
