"""Made-up regions, in the file from which a gateway learns what a postcode says about where a patient lives."""

from pathlib import Path
from typing import NamedTuple


class Region(NamedTuple):
    name: str
    postcode_prefix: str
    income: int
    air_pollution: int

    @property
    def hardship(self) -> float:
        """What living here adds to a patient's burden, in standard deviations."""
        return (22_000 - self.income) / 30_000


REGIONS = (
    Region("Northmoor", "11", income=14_500, air_pollution=9),
    Region("Docklands", "12", income=16_500, air_pollution=22),
    Region("Millbrook", "13", income=19_500, air_pollution=17),
    Region("Eastvale", "14", income=21_500, air_pollution=7),
    Region("Old Town", "15", income=24_500, air_pollution=19),
    Region("Lakeside", "16", income=27_500, air_pollution=6),
    Region("Kingsheath", "17", income=30_500, air_pollution=12),
)

_FILE = "regions.csv"
_COLUMNS = {"region_income": "income", "region_air_pollution": "air_pollution"}
SETTINGS = {"postcodes": _FILE, "country": ["ZZ"], "tables": [{"file": _FILE, "key": "region", "columns": _COLUMNS}]}
"""`[gateway.regions]`"""


def write_regions(site: Path) -> None:
    rows = "".join(",".join(map(str, region)) + "\n" for region in REGIONS)
    (site / _FILE).write_text(f"region,postcode,income,air_pollution\n{rows}")
