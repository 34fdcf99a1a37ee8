"""A study with other settings, checked as if it had been written so."""

from typing import Any

from pydantic import ValidationError

from careveil.errors import InputError, problems_in
from careveil.study.schema import Study


def amended(study: Study, **sections: dict[str, Any]) -> Study:
    """The study with some settings changed, as in `amended(study, privacy={"epsilon": 1})`."""
    fields = study.model_dump(exclude_unset=True)
    try:
        return Study.model_validate(fields | {name: fields.get(name, {}) | values for name, values in sections.items()})
    except ValidationError as error:
        raise InputError(problems_in(error)) from None
