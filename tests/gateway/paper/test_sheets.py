import pytest

from careveil.roles import Role
from tests.gateway.hospital import MRN, patient

TIRED = {10: 4, 12: 3, 18: 2}


@pytest.fixture
def enter(hospital):
    hospital.send(patient())
    (pseudonym,) = hospital.patients()
    usual = {"patient": pseudonym, "instrument": "qlq-c30", "date": "2024-05-06", "answers": TIRED}
    return lambda **sheet: hospital.call("/api/v1/questionnaires", usual | sheet, Role.CLINICIAN, "dr-ames", "PUT")


def test_a_sheet_is_scored_corrected_and_withdrawn_under_the_clinicians_name(hospital, enter):
    assert enter().json["scores"] == {"FA": pytest.approx(200 / 3)}
    assert (hospital.values("qlq_c30.FA"), len(hospital.patients())) == ([pytest.approx(200 / 3)], 1)
    assert (hospital.audited()[-1].user, hospital.audited()[-1].patients) == ("dr-ames", [*hospital.patients()])
    enter(answers={10: 1, 12: 1})
    enter(date="2024-08-06", answers={10: 4, 12: 4})
    assert hospital.values("qlq_c30.FA") == [0, 100]
    enter(answers=None)
    assert hospital.values("qlq_c30.FA") == [100]


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ({"answers": {10: 5}}, "item 10 of EORTC QLQ-C30 takes a whole number from 1 to 4"),
        ({"answers": {31: 1}}, "no item 31"),
        ({"answers": {10: 2}}, "too few items"),
        ({"answers": {}}, "too few items"),
        ({"date": "2190-01-01"}, "in the future"),
        ({"date": "0024-01-01"}, "between 1800 and 2199"),
        ({"instrument": "sf-36"}, "no such questionnaire"),
        ({"patient": "0" * 32}, "does not know this patient"),
    ],
)
def test_a_sheet_that_cannot_be_used_is_refused_with_the_cause(hospital, enter, sheet, cause):
    assert cause in enter(**sheet).json["message"]
    assert hospital.values("qlq_c30.FA") == []


def test_a_sheet_does_not_bring_an_erased_patient_back(hospital, enter):
    hospital.call("/api/v1/patients/erase", {"system": MRN, "value": "4711"}, Role.PRIVACY_OFFICER)
    assert (enter().status_code, hospital.facts()) == (404, [])
