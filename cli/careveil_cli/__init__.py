"""The `careveil` command, and the demo that wires the services together."""
