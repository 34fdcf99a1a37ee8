"""The gateway reads hospital formats, keeps an allow-list of facts, and replaces identity with a pseudonym."""
