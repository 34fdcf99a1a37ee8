"""What a site and the cloud must agree on about runs, beyond the messages themselves."""

OPEN = ("gathering", "running")
"""The states of a run that has not ended, in the order that it passes through them."""
