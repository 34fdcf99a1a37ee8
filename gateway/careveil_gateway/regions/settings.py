"""The `[gateway.regions]` section of the settings. Paths are relative to the site's directory."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class RegionalTable(BaseModel):
    """A table with a row for each region."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: Path
    key: str
    """The column that has the region's code."""
    columns: dict[str, str] = Field(min_length=1)
    """The column of each concept."""


class RegionSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    postcodes: Path
    """A table with the columns `postcode` and `region`. A row may hold just the start of a postcode."""
    country: tuple[str, ...] = Field(min_length=1)
    """How addresses spell the country of these postcodes. An address that names none is taken to be in it."""
    tables: tuple[RegionalTable, ...] = Field(min_length=1)
