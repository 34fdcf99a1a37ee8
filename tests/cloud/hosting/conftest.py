from tests.serving import north, serving, south  # noqa: F401
