from datetime import date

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


def test_the_hospitals_differ():
    cohorts = [make_cohort(hospital, TODAY, 300) for hospital in HOSPITALS]
    assert np.ptp([np.mean([p.cancer == "breast" for p in cohort]) for cohort in cohorts]) > 0.2
    assert np.ptp([np.mean([p.questionnaires[0].answers[29] for p in cohort]) for cohort in cohorts]) > 0.3
