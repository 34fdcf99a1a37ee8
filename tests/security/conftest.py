from tests.consortium import consortium  # noqa: F401
from tests.serving import north, serving  # noqa: F401
