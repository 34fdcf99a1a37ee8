"""Finds a scheme by name, importing its library only when it is used."""

import importlib
from typing import get_args

from careveil.aggregation.stages import Stage
from careveil.aggregation.terms import Aggregation
from careveil.errors import InputError


def stages_of(aggregation: Aggregation) -> tuple[Stage, ...]:
    if aggregation not in get_args(Aggregation):
        raise InputError(f"the aggregation must be one of {', '.join(get_args(Aggregation))}")
    stages: tuple[Stage, ...] = importlib.import_module(f"careveil.aggregation.{aggregation}").STAGES
    return stages


def require(aggregation: Aggregation) -> None:
    """Raises a CareveilError that says what to install if this machine cannot take part in such sums."""
    stages_of(aggregation)
