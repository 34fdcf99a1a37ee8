"""Import rejects and the audit log, for the admin and the privacy officer."""
