from tests.consortium import consortium  # noqa: F401
