"""Runs, the budget, what has left and the audit log, for the admin and the privacy officer."""
