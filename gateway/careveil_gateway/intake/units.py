"""Converting a quantity to its concept's unit."""

import re
import threading
from functools import cache, lru_cache
from typing import Any

from careveil.concepts import Catalogue, Concept
from careveil.errors import InputError

_ANNOTATION = re.compile(r"\{[^{}]*\}")
_LONGEST_UNIT = 40
# Powers are single digits: the unit library would work out 10*999999999 in full.
_LONG_POWER = re.compile(r"[^\d./(][+-]?\d{2}")
_parsing = threading.Lock()


def convert(value: float, unit: str | None, concept: Concept, catalogue: Catalogue) -> float:
    """`value` in the concept's unit. A unit that is missing or does not fit is refused, never assumed."""
    if unit == concept.unit:
        return value
    if unit is None:
        raise InputError(f"{concept.name} has no unit; it needs one that converts to {concept.unit}")
    factor, offset = _conversion(unit, concept, catalogue)
    return float(f"{value * factor + offset:.10g}")


@lru_cache(maxsize=1024)
def _conversion(spelling: str, concept: Concept, catalogue: Catalogue) -> tuple[float, float]:
    unit = _ANNOTATION.sub("", catalogue.units.get(spelling.strip().lower(), spelling.strip())) or "1"
    if unit in concept.conversions:
        return concept.conversions[unit]
    if unit == (concept.unit or "1"):
        return 1, 0
    if concept.unit and unit != "1" and len(unit) <= _LONGEST_UNIT and not _LONG_POWER.search(unit):
        with _parsing:
            if conversion := _by_dimension(unit, concept.unit, concept.molar_mass):
                return conversion
    raise InputError(
        f"the unit of {concept.name} does not convert to {concept.unit or 'a plain number'}; "
        "a local spelling goes under `units` in the site's concepts.yaml"
    )


def _by_dimension(unit: str, wanted: str, molar_mass: float | None) -> tuple[float, float] | None:
    registry = _registry()
    try:
        given, target = registry.from_ucum(unit), registry.from_ucum(wanted)
        mass = registry.from_ucum("g/mol") * (molar_mass or 1)
        for candidate in (given, given / mass, given * mass) if molar_mass else (given,):
            if candidate.dimensionality == target.dimensionality:
                quantities = (type(candidate)(n * candidate.magnitude, candidate.units) for n in (0, 1))
                zero, one = (quantity.m_as(target.units) / target.magnitude for quantity in quantities)
                return one - zero, zero
    except Exception:  # The parser and the unit library share no base class, and their messages quote the input.
        return None
    return None


@cache
def _registry() -> Any:
    from ucumvert import PintUcumRegistry  # Takes half a second, and most records need no conversion.

    return PintUcumRegistry()
