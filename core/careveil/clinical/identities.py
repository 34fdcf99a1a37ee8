"""What the dashboard asks the gateway, to put names to pseudonyms, and what it is told."""

from pydantic import BaseModel, Field

MAX_FOUND = 50
"""By one search."""


class Pseudonyms(BaseModel):
    patients: list[str] = Field(max_length=1000)


class Search(BaseModel):
    text: str = Field(max_length=200, description="A record number, or the beginnings of names")


class Identified(BaseModel):
    patient: str
    record_number: str | None
    name: str | None


class Identities(BaseModel):
    identities: list[Identified]
