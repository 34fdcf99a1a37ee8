from tests.stores import cloud

__all__ = ["cloud"]
