"""The coordinator. It has no leader: a run is rows in the database, and any replica takes its next step."""
