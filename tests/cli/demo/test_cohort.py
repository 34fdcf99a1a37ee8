from datetime import date
from itertools import pairwise

import numpy as np
from fhir.resources.R4B.bundle import Bundle

from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import HOSPITALS, make_cohort

TODAY = date(2026, 3, 1)


def test_a_cohort_is_valid_fhir():
    hospital = HOSPITALS[0]
    resources = [r for patient in make_cohort(hospital, TODAY, 20) for r in fhir.record(hospital, patient)]
    bundle = Bundle.model_validate(fhir.transaction(resources))
    assert len({entry.request.url for entry in bundle.entry}) == len(resources)


def test_nothing_is_dated_in_the_future():
    for patient in make_cohort(HOSPITALS[1], TODAY, 200):
        days = [q.day for q in patient.questionnaires] + [t.end or t.start for t in patient.treatments]
        assert patient.diagnosed <= min(days) <= max(days) <= TODAY


def test_exercise_goes_to_the_tired_and_helps_them():
    rows = []
    for patient in make_cohort(HOSPITALS[0], TODAY):
        begun = {course.start for course in patient.interventions if course.name == "exercise"}
        tired = [(q.day, sum(q.answers[item - 1] for item in (10, 12, 18))) for q in patient.questionnaires]
        rows += [(day in begun, now, later) for (day, now), (_, later) in pairwise(tired)]
    given, now, later = np.array(rows, dtype=float).T
    assert later[given == 1].mean() > later[given == 0].mean()
    assert np.linalg.lstsq(np.column_stack([given, now, np.ones(len(now))]), later)[0][0] < -0.3


def test_the_first_hospital_has_something_for_every_page():
    cohort = make_cohort(HOSPITALS[0], TODAY)
    assert any(s.instrument == "phq-9" and s.answers[8] for p in cohort for s in p.screenings if not p.died)
    assert any((TODAY - p.questionnaires[-1].day).days > 120 and not p.died for p in cohort)
    assert any(p.readings for p in cohort)
    assert {p.questionnaires[-1].day < p.died for p in cohort if p.died} == {True}


def test_the_hospitals_differ():
    cohorts = [make_cohort(hospital, TODAY, 300) for hospital in HOSPITALS]
    assert np.ptp([np.mean([p.cancer == "breast" for p in cohort]) for cohort in cohorts]) > 0.2
    assert np.ptp([np.mean([p.questionnaires[0].answers[29] for p in cohort]) for cohort in cohorts]) > 0.3
