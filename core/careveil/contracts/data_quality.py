"""What a site tells its admin about each source of data, and about how well a study's features are filled."""

import datetime as dt

from pydantic import Field

from careveil.contracts import Report

PATIENTS_A_COUNT = 2000


class PullState(Report):
    is_running: bool
    is_asked_for: bool
    every_hours: float | None
    succeeded: dt.datetime | None
    fault: str | None
    """Why the last pull failed."""


class SourceState(Report):
    name: str
    """Empty for files that were imported under no name."""
    last_sent: dt.datetime | None
    records: int
    """One that was sent twice counts twice."""
    rejected: int
    silent_since: dt.datetime | None
    """Set if it has given nothing for longer than it should."""
    pull: PullState | None


class SourceStates(Report):
    sources: list[SourceState]


class SourceName(Report):
    source: str = Field(default="", max_length=300, pattern=r"^[^\x00]*$")


class MappingChoice(Report):
    value: str
    label: str


class SentConcepts(Report):
    patients: dict[str, list[str]] = Field(max_length=PATIENTS_A_COUNT)
    """The concepts that a source has ever given, by pseudonym."""


class HeldCounts(Report):
    """Exact, so only the gateway gets them."""

    patients: int
    """Those whose record still has any of their concepts."""
    concepts: dict[str, int]


class KeptConcept(Report):
    label: str
    patients: int | None
    """Those for whom the source has given it, and whose record has it now. None for few."""


class DroppedCode(Report):
    key: str
    kind: str
    code: str
    within: str
    """The concept of an answer, or the questionnaire of an item."""
    patients: int | None
    """Those for whom it was ever dropped. None for few."""
    mapped_to: list[str]
    """If it has been mapped since. `patients` then counts those whose records have not come again."""
    suggestions: list[MappingChoice]


class SourceQuality(Report):
    """It has no code or concept that fewer than three patients have, and its counts of patients are perturbed."""

    state: SourceState
    patients: int | None
    """Those who count for any kept concept, a rare one included. None for few."""
    kept: list[KeptConcept]
    dropped: list[DroppedCode]
    """Those of the most patients first."""
    further: int
    """Dropped codes past the end of the list."""
    rare: int
    """Dropped codes that too few patients have to be shown."""
    concepts: list[MappingChoice]


class CodeMapping(Report):
    key: str = Field(pattern="^[0-9a-f]{16}$")
    """Of a dropped code."""
    value: str = Field(min_length=1, max_length=100)
    """A concept's name; for an answer, a category or a number."""


class FilledFeature(Report):
    label: str
    source: str
    share: float | None
    """Of the patients in the study's cohort, those for whom it has a value: perturbed, and to the nearest 5%."""


class FeatureCoverage(Report):
    studies: list[str]
    study: str
    patients: int | None
    """In its cohort. None for few, and then no share is told."""
    features: list[FilledFeature]
