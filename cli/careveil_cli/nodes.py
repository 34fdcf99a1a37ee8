"""Setting up the directory of a site or of the cloud."""

import socket
from contextlib import ExitStack


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports on which nothing listens now."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
