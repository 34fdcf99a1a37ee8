"""The base of every part of a study file."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from careveil.field_docs import describe_fields

Problem = tuple[tuple[str, ...], str]
"""The keys that lead to a problem, and the rest of a sentence about them."""
Days = Annotated[int, Field(gt=0, le=50_000)]
Text = Annotated[str, Field(min_length=1, max_length=2000, coerce_numbers_to_str=True)]


class StudySection(BaseModel):
    """Immutable, and strict about keys, so that a misspelt setting is an error and never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, json_schema_extra=describe_fields)

    def problems(self) -> Iterator[Problem]:
        """The settings that are each valid and do not go together."""
        return iter(())

    @model_validator(mode="after")
    def _report_all_problems(self) -> Self:
        found = [
            InitErrorDetails(type=PydanticCustomError("study", "{text}", {"text": text}), loc=keys, input=None)
            for keys, text in self.problems()
        ]
        if found:
            raise ValidationError.from_exception_data(type(self).__name__, found)
        return self
