"""Values that databases, encoders and parsers stumble over."""

MARKER = "Zyxwq90817"
"""It stands for an identifier, which no error may repeat."""
TEXTS = [MARKER, f"{MARKER}\0", MARKER + "é" * 9000, f"{MARKER}\ud800", "9" * 30]
NUMBERS = [-1, 2**31, 10**30, 1e308, MARKER]


def each_made_awkward(value):
    """Copies of a JSON value, each with one awkward leaf or key."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: changed} for changed in each_made_awkward(inner))
        yield value | {MARKER: 1}
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for changed in each_made_awkward(value[0]))
    elif not isinstance(value, bytes):
        yield from TEXTS if isinstance(value, str) else NUMBERS
