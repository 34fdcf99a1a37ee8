"""Where a patient stands: which issues need attention, and how far up the list that puts them."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple

from careveil.clinical.issues import Issue, Rules
from careveil.concepts import Catalogue
from careveil.contracts.reports import Alert, Concern, Finding, Forecast, Observation, Prediction, Standing, first_day
from careveil.facts import Comparator
from careveil.study.schema import BIRTH_YEAR, DEATH

SEX = "sex"

_TIER = {concern: tier for tier, concern in enumerate(reversed(Concern))}
_POINTS_A_TIER = 1000


class HistoryFact(NamedTuple):
    """One fact of a known patient and concept."""

    date: str | None
    value: float | None
    category: str | None
    comparator: Comparator | None
    end: str | None


History = dict[str, list[HistoryFact]]
"""One patient's facts by concept, oldest first."""


def concepts_read(rules: Rules) -> set[str]:
    return {BIRTH_YEAR, SEX, DEATH, *rules.diagnoses, *(issue.concept for issue in rules.issues.values())}


def assess(
    patient: str,
    history: History,
    forecasts: Sequence[Forecast],
    rules: Rules,
    catalogue: Catalogue,
    now: datetime,
    alerts: Sequence[Alert] = (),
) -> Standing:
    """The most pressing concern decides a patient's tier, and within it, how far scores lie past their thresholds.

    `alerts` are the patient's open ones. Without one, a problem is ongoing.
    """
    today = now.date()
    findings: list[tuple[float, Finding]] = []
    foreseen = predicted_scores(forecasts)
    for name, issue in rules.issues.items():
        observed, predicted = observations(history, issue, last=2), foreseen.get(issue.concept, [])
        if observed or predicted:
            low, high = catalogue[issue.concept].range or (0, 1)
            own = [alert for alert in alerts if alert.issue == name]
            finding = _finding(name, issue, observed, predicted, own, high, rules, today)
            findings.append((_points(issue, finding) / (high - low), finding))
    findings.sort(key=lambda pair: (_TIER[pair[1].concern], pair[0]), reverse=True)

    dead = DEATH in history
    if dead:
        findings = [(0, finding.model_copy(update={"concern": Concern.DEAD})) for _, finding in findings]
    # An alert outlasts its issue's removal from the rules, and then has no finding.
    concerns = [*(finding.concern for _, finding in findings), *(alert.concern for alert in alerts), Concern.UNKNOWN]
    concern = Concern.DEAD if dead else max(concerns, key=_TIER.__getitem__)
    places = {finding.issue: place for place, (_, finding) in enumerate(findings)}
    answered = max((finding.latest.date for _, finding in findings if finding.latest), default=None)
    born = history[BIRTH_YEAR][-1].value if BIRTH_YEAR in history else None
    return Standing(
        patient=patient,
        as_of=now,
        concern=concern,
        priority=round(_TIER[concern] * _POINTS_A_TIER + sum(points for points, _ in findings), 4),
        findings=[finding for _, finding in findings],
        diagnoses=[catalogue[name].label for name in rules.diagnoses if name in history],
        birth_year=None if born is None else int(born),
        sex=history[SEX][-1].category if SEX in history else None,
        died=history[DEATH][-1].date if dead else None,
        last_answered=answered,
        overdue=not dead and answered is not None and _age(answered, today) > rules.overdue_days,
        alerts=sorted(alerts, key=lambda it: (-_TIER[it.concern], places.get(it.issue, len(places)), it.since)),
    )


def observations(history: History, issue: Issue, last: int = 0) -> list[Observation]:
    """The score of each day, or of the `last` few, oldest first. Of several on one day, the worst counts."""
    worst: dict[str, tuple[float, Comparator | None]] = {}
    for day, value, _, comparator, _ in history.get(issue.concept, ()):
        if day and value is not None and (day not in worst or issue.worse_by(value, worst[day][0]) > 0):
            worst[day] = value, comparator
    return [Observation(date=day, value=worst[day][0], comparator=worst[day][1]) for day in list(worst)[-last:]]


def predicted_scores(forecasts: Iterable[Forecast]) -> dict[str | None, list[Prediction]]:
    """By concept, nearest first."""
    found: dict[str | None, list[Prediction]] = {}
    for prediction in sorted((p for each in forecasts for p in each.predictions), key=lambda p: p.date):
        if prediction.kind == "value":
            found.setdefault(prediction.concept, []).append(prediction)
    return found


def first_problem(issue: Issue, predicted: Iterable[Prediction], rules: Rules) -> Prediction | None:
    for each in predicted:
        is_likely = issue.threshold is not None and (each.problem_probability or 0) >= rules.likely
        if each.value is not None and (is_likely or issue.is_problem(each.value)):
            return each
    return None


def _finding(
    name: str,
    issue: Issue,
    observed: list[Observation],
    predicted: list[Prediction],
    alerts: list[Alert],
    out_of: float,
    rules: Rules,
    today: date,
) -> Finding:
    latest, previous = [*reversed(observed), None, None][:2]
    trouble = first_problem(issue, predicted, rules)
    recent = latest if latest and (issue.red_flag or _age(latest.date, today) <= rules.recent_days) else None
    if alerts:
        concern = max((alert.concern for alert in alerts), key=_TIER.__getitem__)
    elif recent and issue.is_problem(recent.value):
        concern = Concern.ONGOING
    else:
        concern = Concern.EXPECTED if trouble else Concern.NONE if recent else Concern.UNKNOWN
    nearest = trouble or next(iter(predicted), None)
    return Finding(
        issue=name,
        label=issue.label,
        concern=concern,
        latest=latest,
        previous=previous,
        predicted=nearest,
        out_of=out_of,
    )


def _points(issue: Issue, finding: Finding) -> float:
    """How far the latest and the predicted score lie past the threshold, plus how much worse the score has become."""
    if issue.threshold is None or finding.concern in (Concern.NONE, Concern.UNKNOWN):
        return 0
    scores = [each.value for each in (finding.latest, finding.predicted) if each and each.value is not None]
    distances = [issue.worse_by(score, issue.threshold) for score in scores]
    if finding.latest and finding.previous:
        distances.append(issue.worse_by(finding.latest.value, finding.previous.value))
    return sum(max(distance, 0) for distance in distances)


def _age(day: str, today: date) -> int:
    return (today - first_day(day)).days
