from tests.consortium import consortium

__all__ = ["consortium"]
