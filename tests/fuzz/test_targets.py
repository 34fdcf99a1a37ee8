"""Each target takes its seeds, and no input that fuzzing has found, kept as findings/TARGET/WAY.WHAT, is a fault."""

from contextlib import suppress
from pathlib import Path

import pytest

from careveil.errors import CareveilError
from tests.fuzz import targets

FINDINGS = Path(__file__).with_name("findings")
NAMES = sorted({*targets.TARGETS, *(path.name for path in FINDINGS.glob("[!.]*"))})


@pytest.mark.embedded
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.threshold] * ("threshold" in it)) for it in NAMES]
)
def test_seeds_are_taken_and_findings_stay_mended(name, tmp_path):
    with targets.opened(name, tmp_path) as (takers, seeds):
        for way, contents in seeds.items():
            for content in contents:
                takers[way](content)
        for path in sorted(FINDINGS.glob(f"{name}/*")):
            with suppress(CareveilError):
                takers[path.name.partition(".")[0]](path.read_bytes())
