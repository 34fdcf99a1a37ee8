from tests.servers.kubernetes import kubernetes

__all__ = ["kubernetes"]
