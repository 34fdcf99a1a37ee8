"""The registry: every version of every model, signed, and which version sites use."""
