"""The cloud's database. Each feature adds its own tables."""

from careveil.service import audit
from careveil.service.database import new_metadata

metadata = new_metadata()
audit.define_tables(metadata)
