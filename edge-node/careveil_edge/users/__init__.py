"""Telling the dashboard, which has no key for the node's own tokens, whose a token is."""
