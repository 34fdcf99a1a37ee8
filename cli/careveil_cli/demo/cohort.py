"""Synthetic breast and prostate cancer patients. Every name and number is made up, and no effect size is clinical fact.

A patient has a lasting physical and emotional burden, spells that fade, and treatments that add to both for a while.
Questionnaire answers are noisy readings of those, so past answers say something about the next ones, but not all.
"""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from careveil_cli.demo import names

Cancer = Literal["breast", "prostate"]


@dataclass(frozen=True)
class Hospital:
    name: str
    title: str
    seed: int
    breast_share: float
    age_shift: float
    advanced_share: float
    burden: float
    """How much worse than average its patients feel, in standard deviations."""

    @property
    def identifier_system(self) -> str:
        return f"https://{self.name}.example.org/record-number"


HOSPITALS = (
    Hospital("riverside", "Riverside Cancer Centre", 1, breast_share=0.7, age_shift=-4, advanced_share=0.3, burden=0.2),
    Hospital("st-brigid", "St Brigid's Hospital", 2, breast_share=0.5, age_shift=0, advanced_share=0.15, burden=-0.2),
    Hospital("highfield", "Highfield General", 3, breast_share=0.35, age_shift=5, advanced_share=0.2, burden=0.0),
)


@dataclass(frozen=True)
class Treatment:
    name: str
    start: date
    end: date | None


@dataclass(frozen=True)
class Questionnaire:
    day: date
    answers: tuple[int, ...]
    """The 30 items of the EORTC QLQ-C30."""


@dataclass(frozen=True)
class Patient:
    record_number: str
    given: str
    family: str
    born: date
    cancer: Cancer
    diagnosed: date
    weight_kg: float
    treatments: tuple[Treatment, ...]
    questionnaires: tuple[Questionnaire, ...]


# What each treatment adds while it lasts: physical burden, emotional burden, poor sleep, pain, nausea.
_EFFECTS = {
    "surgery": (0.5, 0.2, 0.2, 0.9, 0.0),
    "chemotherapy": (1.1, 0.4, 0.3, 0.2, 1.4),
    "radiotherapy": (0.6, 0.1, 0.1, 0.3, 0.2),
    "tamoxifen": (0.1, 0.1, 0.5, 0.0, 0.0),
    "letrozole": (0.2, 0.1, 0.3, 0.6, 0.0),
    "leuprorelin": (0.5, 0.3, 0.5, 0.0, 0.0),
}
_RECOVERY_DAYS = 60

# Items of the QLQ-C30, how strongly each reads those five, and how much burden it takes to answer "a little".
_ITEMS = (
    ((1, 2), (0.9, 0.0, 0.0, 0.1, 0.0), 0.8),
    ((3, 4), (0.9, 0.0, 0.0, 0.1, 0.0), 1.7),
    ((5,), (0.7, 0.0, 0.0, 0.0, 0.0), 2.4),
    ((6, 7), (0.8, 0.2, 0.0, 0.2, 0.0), 1.1),
    ((8,), (0.6, 0.1, 0.0, 0.0, 0.0), 1.3),
    ((9, 19), (0.3, 0.1, 0.0, 0.9, 0.0), 0.9),
    ((10, 12, 18), (0.9, 0.2, 0.2, 0.0, 0.0), 0.4),
    ((11,), (0.1, 0.4, 0.9, 0.1, 0.0), 0.5),
    ((13, 14), (0.3, 0.1, 0.0, 0.0, 0.8), 1.5),
    ((15, 16, 17), (0.2, 0.0, 0.0, 0.0, 0.6), 1.7),
    ((20, 25), (0.3, 0.5, 0.2, 0.0, 0.0), 1.1),
    ((21, 22, 23, 24), (0.1, 1.0, 0.1, 0.0, 0.0), 0.6),
    ((26, 27), (0.5, 0.5, 0.0, 0.0, 0.0), 1.1),
    ((28,), (0.1, 0.3, 0.0, 0.0, 0.0), 1.3),
)
_IN_ORDER = sorted((item, loadings, threshold) for items, loadings, threshold in _ITEMS for item in items)
_LOADINGS = np.array([loadings for _, loadings, _ in _IN_ORDER])
_THRESHOLDS = np.array([threshold for _, _, threshold in _IN_ORDER])
_OVERALL = np.array([0.6, 0.5, 0.1, 0.2, 0.1])


def make_cohort(hospital: Hospital, today: date, size: int = 500) -> list[Patient]:
    """The same patients for the same hospital, day and size."""
    rng = np.random.default_rng(hospital.seed)
    numbers = rng.choice(9_000_000, size, replace=False) + 1_000_000
    return [_make_patient(hospital, f"{hospital.name[:2].upper()}-{number}", today, rng) for number in numbers]


def _make_patient(hospital: Hospital, record_number: str, today: date, rng: np.random.Generator) -> Patient:
    cancer: Cancer = "breast" if rng.random() < hospital.breast_share else "prostate"
    age = np.clip(rng.normal((59 if cancer == "breast" else 69) + hospital.age_shift, 9), 30, 90)
    diagnosed = today - timedelta(days=int(rng.integers(60, 800)))
    advanced = rng.random() < hospital.advanced_share
    treatments = [t for t in _treat(cancer, age, advanced, diagnosed, rng) if t.start <= today]

    shared = rng.normal(hospital.burden + 0.4 * advanced, 0.5)
    lasting = shared * np.array([1, 1, 0.5, 0.5, 0.2]) + rng.normal(0, 0.5, 5)
    lasting += (age - 64) / 40 * np.array([1, -0.8, 0, 0.3, 0])
    spell = rng.normal(0, 0.5, 5)
    questionnaires = []
    day = diagnosed + timedelta(days=int(rng.integers(3, 21)))
    while day < today:
        spell = 0.5 * spell + rng.normal(0, 0.43, 5)
        if not questionnaires or rng.random() > 0.07:
            questionnaires.append(Questionnaire(day, _answer(lasting + spell + _side_effects(treatments, day), rng)))
        day += timedelta(days=int(rng.normal(91, 7)))

    return Patient(
        record_number,
        given=str(rng.choice(names.WOMEN if cancer == "breast" else names.MEN)),
        family=str(rng.choice(names.FAMILIES)),
        born=diagnosed - timedelta(days=int(age * 365.25)),
        cancer=cancer,
        diagnosed=diagnosed,
        weight_kg=round(float(np.clip(rng.normal(70 if cancer == "breast" else 84, 12), 42, 150)), 1),
        treatments=tuple(Treatment(t.name, t.start, t.end if t.end and t.end <= today else None) for t in treatments),
        questionnaires=tuple(questionnaires),
    )


def _treat(cancer: Cancer, age: float, advanced: bool, diagnosed: date, rng: np.random.Generator) -> list[Treatment]:
    """One course after another, each with its chance and its length in days; None goes on for years."""
    courses: list[tuple[str, float, int | None]]
    if cancer == "breast":
        hormonal = "tamoxifen" if age < 55 else "letrozole"
        chemotherapy = 0.85 if advanced else 0.3
        courses = [("surgery", 0.93, 0), ("chemotherapy", chemotherapy, 126), ("radiotherapy", 0.65, 28)]
        courses.append((hormonal, 0.75, None))
    else:
        local = ("surgery", 0.85, 0) if age < 68 and not advanced else ("radiotherapy", 0.8, 42)
        courses = [local, ("leuprorelin", 0.9 if advanced else 0.25, None), ("chemotherapy", 0.35 * advanced, 126)]
    treatments, day = [], diagnosed
    for name, chance, days in courses:
        if rng.random() < chance:
            day += timedelta(days=int(rng.integers(21, 50)))
            treatments.append(Treatment(name, day, None if days is None else day + timedelta(days=days)))
            day += timedelta(days=days or 0)
    return treatments


def _side_effects(treatments: list[Treatment], day: date) -> NDArray[np.float64]:
    total = np.zeros(5)
    for treatment in treatments:
        if treatment.start <= day:
            days_since = max(0, (day - treatment.end).days) if treatment.end else 0
            total += np.array(_EFFECTS[treatment.name]) * math.exp(-days_since / _RECOVERY_DAYS)
    return total


def _answer(burden: NDArray[np.float64], rng: np.random.Generator) -> tuple[int, ...]:
    felt = _LOADINGS @ burden - _THRESHOLDS + rng.normal(0, 0.4, 28)
    overall = 5.6 - _OVERALL @ burden + rng.normal(0, 0.45, 2)
    answers = np.concatenate([np.clip(np.floor(felt) + 2, 1, 4), np.clip(np.round(overall), 1, 7)])
    return tuple(int(answer) for answer in answers)
