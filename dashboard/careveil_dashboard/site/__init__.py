"""The pages of the admin and the privacy officer."""
