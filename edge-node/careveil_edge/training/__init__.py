"""The site's side of runs."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from careveil_edge.service import Edge


def run_until(edge: "Edge", stop: threading.Event) -> None:
    """Follow the cloud's news and answer its rounds until `stop` is set. The site need not have joined yet."""
    # The service finds this package's tables before it is itself complete.
    from careveil_edge.training.loop import follow_cloud

    # A poll cannot be interrupted, and nothing is lost with one, so the caller does not wait for it.
    threading.Thread(target=follow_cloud, args=(edge, stop), name="news", daemon=True).start()
    stop.wait()
