import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from careveil.clinical.model_reports import MIN_SHOWN
from careveil.clinical.population import GeneralPredictions, shown_groups
from careveil.facts import Consent, Fact, Record
from careveil.roles import Role
from tests.edge.clinic import fatigue_model


def admit(clinic, weight, count, income=20_000.0):
    """Patients whose fatigue is 0, 3, 6 and so on."""
    facts = [Fact("breast_cancer", clinic.day(9)), Fact("weight", clinic.day(9), weight)]
    facts.append(Fact("region_income", None, income))
    names = [f"{weight} {number}" for number in range(count)]
    clinic.send(*(Record(p, "", p, [*facts, Fact("qlq_c30.FA", clinic.day(1), 3.0 * n)]) for n, p in enumerate(names)))
    return names


def by(clinic, name):
    (model,) = GeneralPredictions.model_validate(clinic.call("GET", "/population", Role.RESEARCHER).json).models
    return next(each for each in model.determinants if each.name == name)


def counts(clinic, name="weight"):
    return {group.label: group.patients for group in by(clinic, name).groups}


def test_a_groups_mean_and_interval_are_those_of_its_patients_predictions(clinic):
    clinic.install(fatigue_model())
    admit(clinic, 55.0, 12, income=15_000.0)
    admit(clinic, 90.0, 20, income=30_000.0)
    assert counts(clinic) == {"Under 60": 12, "90 or more": 20}
    assert counts(clinic, "region_income") == {"15,000 to under 30,000": 12, "30,000 or more": 20}
    predicted = 0.5 * 3.0 * np.arange(12) + 5.5
    (found,) = by(clinic, "weight").groups[0].estimates
    expected = stats.ttest_1samp(predicted, 0).confidence_interval(0.9)
    assert [found.mean, found.low, found.high] == pytest.approx([predicted.mean(), *expected])


def test_a_small_group_is_suppressed_and_so_is_one_that_would_give_it_away(clinic):
    clinic.install(fatigue_model())
    for weight, count in ((55.0, 3), (65.0, 11), (75.0, 15)):
        admit(clinic, weight, count)
    assert counts(clinic) == {"Under 60": None, "60 to under 70": None, "70 to under 80": 15}
    assert [len(group.estimates) for group in by(clinic, "weight").groups] == [0, 0, 1]


def test_those_who_opt_out_die_or_are_erased_leave_the_figures_at_once(clinic):
    clinic.install(fatigue_model())
    first, second, third, *_ = admit(clinic, 55.0, 13)
    sizes = [counts(clinic)]
    for change in (
        lambda: clinic.send(consents=[Consent(first, False)]),
        lambda: clinic.tell(second, "death"),
        lambda: clinic.call("DELETE", f"/patients/{third}"),
    ):
        change()
        sizes.append(counts(clinic))
    assert sizes == [{"Under 60": size} for size in (13, 12, 11, 10)]


def test_a_clinic_with_no_patients_still_sees_what_the_model_has_learnt(clinic):
    assert clinic.call("GET", "/population", Role.CLINICIAN).json == {"models": []}
    clinic.install(fatigue_model())
    weight = by(clinic, "weight")
    assert (weight.groups, len(weight.steps)) == ([], 5)
    assert [step.answers[0] for step in weight.steps] == pytest.approx([25 + 0.1 * step.value for step in weight.steps])


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8))
def test_no_few_patients_are_shown_or_left_over_from_those_that_are(sizes):
    shown = shown_groups(sizes)
    hidden = sum(size for size, is_shown in zip(sizes, shown, strict=True) if not is_shown)
    assert all(size >= MIN_SHOWN for size, is_shown in zip(sizes, shown, strict=True) if is_shown)
    assert hidden == 0 or hidden >= MIN_SHOWN or not any(shown)
    assert sum(shown) >= sum(size >= MIN_SHOWN for size in sizes) - 1


def test_the_audit_lists_the_patients_whose_facts_were_read(clinic):
    clinic.install(fatigue_model())
    objector, *others = admit(clinic, 55.0, 3)
    clinic.send(consents=[Consent(objector, False)])
    counts(clinic)
    assert ("dr-ames", "features.read", others) in clinic.audited()
