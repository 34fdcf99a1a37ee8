"""Open figures about the region in which a patient lives."""
