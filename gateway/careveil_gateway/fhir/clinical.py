"""What observations, conditions, treatments and questionnaires say."""

import math
from collections.abc import Iterator

from careveil.concepts import CONCEPT_SYSTEM, Code
from careveil.errors import InputError
from careveil_gateway.fhir import resources as r4
from careveil_gateway.fhir.references import codes
from careveil_gateway.fhir.statuses import refuse_modifiers
from careveil_gateway.intake.items import Answers, Statement
from careveil_gateway.intake.sources import Source

MAX_DEPTH = 32
"""Of a questionnaire's items, a consent's provisions, and bundles within bundles."""

_STAGE = (Code(CONCEPT_SYSTEM, "stage"),)
_RANKS = {"preliminary": "0", "final": "1"}
_WEIGHTS = ("/ordinalValue", "/itemWeight")


def observation(given: r4.Observation, source: Source) -> list[Statement | Answers]:
    refuse_modifiers(given.component)
    timing = given.effective_timing
    period = given.effective_period if given.effective_period.start else timing.repeat.bounds_period
    when = given.effective_date_time or given.effective_instant or period.start or given.effective_period.end
    date = source.day(when or next(iter(timing.event), None), "Observation.effective")
    recorded = source.day(given.issued, "Observation.issued")
    said: list[Statement | Answers] = []
    parts: list[r4.Observation | r4.Valued] = [given, *given.component]
    for part in parts:
        statement = _valued(part, date, recorded)
        # A panel's own code says nothing that its components do not.
        if statement.value is not None or not given.component:
            said.append(statement)
    return said


def issue_version(given: r4.Observation, source: Source) -> str:
    """Orders the issues of a result whose resource has no version.

    On the day of the test itself only the status does, since the time would give a newborn's birthday away.
    """
    if given.issued is None:
        return ""
    rank = _RANKS.get(given.status, "2")
    if given.issued[:10] == (given.effective_date_time or given.effective_period.start or "")[:10]:
        return f"{given.issued[:4]}!{rank}"
    return source.instant(given.issued, "Observation.issued") + rank


def _valued(part: r4.Observation | r4.Valued, date: str | None, recorded: str | None) -> Statement:
    what = codes(part.code)
    if (quantity := part.value_quantity) is not None:
        is_ucum = quantity.code and quantity.system in (r4.UCUM, None)
        unit = quantity.code if is_ucum else quantity.unit or quantity.code
        return Statement(what, date, quantity.value, unit, quantity.comparator, recorded=recorded)
    value: float | str | tuple[Code, ...] | None = part.value_string
    if part.value_codeable_concept is not None:
        value = codes(part.value_codeable_concept)
    elif part.value_integer is not None:
        value = part.value_integer
    elif part.value_boolean is not None:
        value = "present" if part.value_boolean else "absent"
    elif part.value_range is not None or part.value_ratio is not None:
        value = ()
    elif value is None:
        # With no result, the code of a condition must not pass for the condition.
        return Statement(what, date, recorded=recorded, is_blank=True)
    return Statement(what, date, value, recorded=recorded)


def condition(given: r4.Condition, source: Source) -> list[Statement | Answers]:
    refuse_modifiers(given.stage)
    date = source.day(given.onset_date_time or given.onset_period.start, "Condition.onset")
    end = source.day(given.abatement_date_time or given.abatement_period.end, "Condition.abatement")
    recorded = source.day(given.recorded_date, "Condition.recordedDate")
    # A stage with an assessment is that observation's to tell: it has the date on which the stage became known.
    summaries = (stage.summary for stage in given.stage if stage.summary and not stage.assessment)
    stages = [Statement(_STAGE, date, codes(summary), recorded=recorded) for summary in summaries]
    return [Statement(codes(given.code), date, end=end, recorded=recorded), *stages]


def procedure(given: r4.Procedure, source: Source) -> list[Statement | Answers]:
    date = source.day(given.performed_date_time or given.performed_period.start, "Procedure.performed")
    return [Statement(codes(given.code), date, end=source.day(given.performed_period.end, "Procedure.performed"))]


def medication_use(given: r4.MedicationUse, source: Source, drug: tuple[Code, ...] | str) -> list[Statement | Answers]:
    """`drug` is the medication's codes, or the reference of a Medication that has them."""
    refuse_modifiers(given.dosage_instruction)
    periods = [dosage.timing.repeat.bounds_period for dosage in given.dosage_instruction] or [given.effective_period]
    start = given.effective_date_time or given.when_handed_over or periods[0].start
    date, end = (source.day(text, "the medication's period") for text in (start, periods[-1].end))
    recorded = source.day(given.authored_on or given.date_asserted, "authoredOn or dateAsserted")
    if isinstance(drug, str):
        return [Statement((), date, end=end, recorded=recorded, drug=drug)]
    return [Statement(drug, date, end=end, recorded=recorded)]


def medication_codes(given: r4.Medication) -> tuple[Code, ...]:
    refuse_modifiers([given, *given.ingredient])
    active = (code for part in given.ingredient if part.is_active for code in codes(part.item_codeable_concept))
    return (*codes(given.code), *active)


def questionnaire(given: r4.QuestionnaireResponse, source: Source) -> list[Statement | Answers]:
    answers: dict[str, float | str] = {}
    for link_id, answer in _answers(given.item, 1):
        if answers.setdefault(link_id, answer) != answer:
            answers[link_id] = math.nan
    date = source.day(given.authored, "QuestionnaireResponse.authored")
    return [Answers((given.questionnaire,), date, answers)]


def _answers(questions: tuple[r4.Question, ...], depth: int) -> Iterator[tuple[str, float | str]]:
    if depth > MAX_DEPTH:
        raise InputError(f"a questionnaire's items may be nested at most {MAX_DEPTH} deep")
    for question in questions:
        if question.modifier_extension or any(answer.modifier_extension for answer in question.answer):
            refuse_modifiers([question, *question.answer])
        for answer in question.answer:
            if (value := _answer_value(answer)) is not None:
                yield question.link_id, value
            if answer.item:
                yield from _answers(answer.item, depth + 1)
        if question.item:
            yield from _answers(question.item, depth + 1)


def _answer_value(answer: r4.Answer) -> float | str | None:
    if answer.value_integer is not None:
        return answer.value_integer
    if answer.value_coding is None:
        return answer.value_string if answer.value_decimal is None else answer.value_decimal
    for extension in (*answer.extension, *answer.value_coding.extension):
        if extension.url.endswith(_WEIGHTS) and extension.value_decimal is not None:
            return extension.value_decimal
    return answer.value_coding.code or None
