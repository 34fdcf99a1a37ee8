from tests.edge.clinic import clinic

__all__ = ["clinic"]
