"""The features and targets of a study."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, Strict

from careveil.folding import fold
from careveil.learner_registry import TargetKind
from careveil.study.section import Days, Problem, StudySection, Text

Category = str | Annotated[int, Strict()] | Annotated[float, Strict()]
Summary = Literal["latest", "mean", "weighted_mean", "change", "count", "ever", "begun", "current", "age", "horizon"]
TimeUnit = Literal["days", "weeks", "months", "years"]
DAYS_IN: dict[TimeUnit, float] = {"days": 1, "weeks": 7, "months": 30.4375, "years": 365.25}
_MAX_DAYS = 50_000


def time_in_words(days: int, meaning: Mapping[str, Any] | None) -> str:
    """In the unit of a target with this `meaning`. The day follows, since predictions are named by it."""
    unit = (meaning or {}).get("time_unit", "days")
    if unit == "days":
        return f"day {days}"
    return f"{unit.removesuffix('s')} {round(days / DAYS_IN[unit], 1):g} (day {days})"


class Variable(StudySection):
    """A number within a public range, or one of a list of categories, read from a table or made from facts."""

    label: Text | None = None
    """What clinicians call it."""
    unit: Text | None = None
    """The unit that clinicians see."""
    range: tuple[float, float] | None = None
    """The lowest and highest number that the model sees. Others are clipped to it."""
    categories: tuple[Category, ...] | None = Field(default=None, min_length=2, max_length=1000)
    """The possible values, in any letter case. Others count as missing."""
    column: Text | None = None
    """The table column, if it is not the variable's own name."""
    concept: Text | None = None
    """The kind of fact that it is made from, such as `psa` or `qlq_c30.FA`."""
    missing: tuple[Category, ...] = ()
    """Codes that mean "not known", besides an empty cell, `?`, `NA` and their kin."""
    plausible: tuple[float, float] | None = None
    """A number outside these limits is an outlier, and counts as missing."""

    def problems(self) -> Iterator[Problem]:
        for key, limits in (("range", self.range), ("plausible", self.plausible)):
            if limits and not 0 < limits[1] - limits[0] < 1e100:
                yield (key,), "must be [low, high], with low below high"
        if self.range and self.categories:
            yield (), "has both a range and categories; keep one"
        if self.column and self.concept:
            yield (), "has both a column and a concept; keep column for a table, or concept for facts"
        listed = [fold(value) for value in (*(self.categories or ()), *self.missing)]
        if len(set(listed)) < len(listed):
            yield (), "lists a value twice among its categories and missing codes (letter case does not count)"


class Feature(Variable):
    """Something known on the index date."""

    summary: Summary = "latest"
    """How a patient's history becomes one value: the `latest`, the `mean`, a `weighted_mean` that favours recent
    values, the `change` from the first to the latest, a `count`, whether it `ever` happened or was under way, whether
    it was `begun`, whether it is `current` (begun and not ended), the `age` in years, or the `horizon` in days."""
    within_days: Days | None = None
    """How far before the index date facts count. Left out: all of them."""
    half_life_days: Days = 365
    """In a weighted mean, a value this much older counts half."""
    whole: bool = False
    """It takes only whole numbers, so an explanation says "2 or more" and never "above 1.49". A `count` always does."""

    @property
    def is_yes_or_no(self) -> bool:
        """Whether the patient has such a fact, as 1 or 0."""
        return self.summary in ("ever", "begun", "current")

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.is_yes_or_no or self.summary == "horizon":
            if self.range or self.categories:
                yield (), f"needs no range or categories with summary: {self.summary}; remove them"
        elif self.summary != "latest" and not self.range:
            yield (), "has no range; add range: [low, high]"
        elif not self.range and not self.categories:
            yield (), "has no range; add range: [low, high], or categories: [a, b, ...]"
        if self.whole and (not self.range or self.summary in ("mean", "weighted_mean", "age")):
            yield ("whole",), "is only for a range of numbers that are neither a mean nor an age; remove it"
        if self.summary in ("age", "horizon") and (self.concept or self.column):
            yield (), f"needs no concept or column with summary: {self.summary}; remove it"
        if self.summary in ("age", "horizon", "current") and self.within_days:
            yield ("within_days",), f"means nothing with summary: {self.summary}; remove it"


class Criterion(StudySection):
    """What a patient must meet to be studied. It tests the feature of its name, or else a column or a concept."""

    label: Text | None = None
    """What the flow diagram calls it."""
    one_of: tuple[Category, ...] = Field(default=(), max_length=1000)
    """The value must be one of these."""
    none_of: tuple[Category, ...] = Field(default=(), max_length=1000)
    """The value must be known, and none of these."""
    at_least: float | None = None
    """The lowest number that is included."""
    at_most: float | None = None
    """The highest number that is included."""
    above: float | None = None
    """The value must be greater than this."""
    below: float | None = None
    """The value must be less than this."""
    column: Text | None = None
    """The table column, if it is not the criterion's own name."""
    concept: Text | None = None
    """The kind of fact that it tests."""
    summary: Summary = "latest"
    """As for a feature. `ever`, `begun` and `current` give 1 or 0."""
    within_days: Days | None = None
    """How far before the index date facts count. Left out: all of them."""
    missing: tuple[Category, ...] = ()
    """Codes that mean "not known"."""

    @property
    def listed(self) -> tuple[Category, ...]:
        return self.one_of or self.none_of

    @property
    def limits(self) -> dict[str, float]:
        given = {key: getattr(self, key) for key in ("at_least", "above", "at_most", "below")}
        return {key: limit for key, limit in given.items() if limit is not None}

    @property
    def source(self) -> dict[str, Any]:
        """The settings that say where its value comes from, unless that is a feature."""
        return self.model_dump(
            include={"column", "concept", "summary", "within_days", "missing"}, exclude_defaults=True
        )

    def in_words(self, name: str) -> str:
        tests = [f"{key.replace('_', ' ')} {limit:g}" for key, limit in self.limits.items()]
        listed = "not " * bool(self.none_of) + " or ".join(map(str, self.listed))
        return self.label or f"{name} is {listed or ' and '.join(tests)}"

    def problems(self) -> Iterator[Problem]:
        if bool(self.one_of) + bool(self.none_of) + bool(self.limits) != 1:
            yield (), "needs one kind of test: one_of, none_of, or limits (at_least, at_most, above, below)"
        low, high = self.limits.get("at_least", self.above), self.limits.get("at_most", self.below)
        if (
            low is not None
            and high is not None
            and (low > high or (low == high and {"above", "below"} & {*self.limits}))
        ):
            yield (), "has limits that nobody can meet; the lower must come below the upper"
        if self.listed and self.summary != "latest":
            yield (), f"is a number with summary: {self.summary}; test it with at_least or at_most"
        if self.summary == "horizon":
            yield ("summary",), "is nothing that a patient has; choose another"
        if self.column and self.concept:
            yield (), "has both a column and a concept; keep column for a table, or concept for facts"


class Target(Variable):
    """Something to predict: a number (`range`), a class (`categories`), a yes or no (`above`, `below`), or an event."""

    positive: Category | tuple[Category, ...] | None = None
    """The category whose probability is predicted, or that is the event; or a list of those that count as it. Left
    out: of two, the last in sort order."""
    above: float | None = None
    """Predict whether the value is greater than this."""
    below: float | None = None
    """Predict whether the value is less than this."""
    baseline: Text | None = None
    """A feature that holds the same quantity today. The model learns the change from it, and predicts the value."""
    count: bool = False
    """It counts something, such as admissions, so `glm` fits a Poisson regression."""
    time_column: Text | None = None
    """For an event in a table: the column of the time to the event, or to the end of follow-up."""
    time_unit: TimeUnit | None = None
    """The unit of `time_column` and of `times`. Left out: days."""
    time_missing: tuple[Category, ...] = ()
    """Codes in `time_column` that mean "not known"."""
    times: tuple[Days, ...] | None = Field(default=None, min_length=1, max_length=120)
    """Predict the time to the event, as the risk by each of these times."""
    first_only: bool = False
    """For an event in facts: leave out patients who had it before the index date."""
    competing: tuple[Text, ...] = ()
    """Other targets whose event rules this one out. Curves then also give the cumulative incidence."""

    @property
    def is_event(self) -> bool:
        """Whether follow-up can end before it is known."""
        return bool(self.time_column or self.times or (self.concept and not self._shapes))

    @property
    def kind(self) -> TargetKind:
        if self.times:
            return "survival"
        if self.range:
            return "continuous"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def usual_learner(self) -> str:
        """What learns it where the study names no learner."""
        return {"continuous": "ridge", "survival": "hazard"}.get(self.kind, "logistic")

    @property
    def classes(self) -> tuple[Category, ...]:
        """The classes in the order of their indices, the positive one of two being last. A number has none."""
        if self.categories is None:
            return () if self.range else (0, 1)
        if self.positives:
            sides = [each for each in self.categories if each not in self.positives], self.positives
            return tuple(side[0] if len(side) == 1 else " or ".join(map(str, side)) for side in sides)
        if len(self.categories) > 2:
            return self.categories
        return tuple(sorted(self.categories, key=lambda value: (isinstance(value, str), value)))

    @property
    def positives(self) -> tuple[Category, ...]:
        """The categories that `positive` names."""
        return tuple(each for each in self.categories or () if fold(each) in self._named)

    @property
    def days(self) -> tuple[int, ...]:
        """The `times`, in whole days."""
        return tuple(round(time * DAYS_IN[self.time_unit or "days"]) for time in self.times or ())

    def meaning(self, name: str) -> dict[str, Category]:
        """Its `event` and `time_unit`, or its `positive` class. A number, or a class among several, has neither."""
        if self.kind in ("continuous", "multiclass"):
            return {}
        named = self.concept if self.concept and not self._shapes else self.classes[-1]
        for side, limit in (("above", self.above), ("below", self.below)):
            named = named if limit is None else f"{self.concept or self.column or name} {side} {limit:g}"
        return {"event": named, "time_unit": self.time_unit or "days"} if self.is_event else {"positive": named}

    @property
    def _named(self) -> set[str]:
        named = () if self.positive is None else self.positive
        return set(map(fold, named if isinstance(named, tuple) else [named]))

    @property
    def _shapes(self) -> list[str]:
        return [key for key in ("range", "categories", "above", "below") if getattr(self, key) is not None]

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        shapes = self._shapes
        if not shapes and not self.is_event:
            yield (), "does not say what it is; add range: [low, high], categories: [a, b, ...], above: or below:"
        if len(shapes) > 1 and shapes != ["range", "categories"]:
            yield (), f"has {' and '.join(shapes)}; keep one"
        if self.is_event and (self.range or len(self.classes) != 2):
            yield (
                (),
                "is an event, which happens or does not; give it two categories, none, or positive, and no range",
            )
        if self.concept and self.times and shapes:
            yield (), f"is an event in facts; remove {shapes[0]}"
        if self.positive is not None and not set() < self._named < set(map(fold, self.categories or ())):
            yield ("positive",), "must be one of the categories, or a list of some of them"
        if self.time_unit and not self.time_column and not self.times:
            yield ("time_unit",), "is the unit of time_column and times; add one, or remove it"
        if self.time_missing and not self.time_column:
            yield ("time_missing",), "is only for a time_column"
        if max(self.days, default=0) > _MAX_DAYS:
            yield ("times",), f"are in {self.time_unit}, and may reach {_MAX_DAYS:,} days"
        if self.count and not (self.range and self.range[0] >= 0):
            yield ("count",), "needs a range that does not go below 0"
        if self.baseline and not self.range:
            yield ("baseline",), "is only for a target that has a range"
        if self.times and any(early >= late for early, late in pairwise(self.times)):
            yield ("times",), "must rise"
        if self.times and not self.concept and not self.time_column:
            yield (), "has times but no time_column; name the column of the time to the event or the end of follow-up"
        if self.concept and self.time_column:
            yield ("time_column",), "is for tables, since facts have dates; remove it"
        if self.first_only and not (self.concept and self.is_event):
            yield ("first_only",), "is only for an event in facts"
