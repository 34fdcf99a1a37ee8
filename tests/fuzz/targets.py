"""What is fuzzed.

A target is a generator that is given a folder and an `ExitStack`. For each way in, it yields a name, a function that
takes bytes, and synthetic seeds that the function accepts. The function may return, or raise a `CareveilError`.
"""

from contextlib import ExitStack, contextmanager

from tests.fuzz import ciphertexts, readers, services

GROUPS = {"readers": readers.TARGETS, "messages": [*ciphertexts.TARGETS, *services.TARGETS]}
TARGETS = {target.__name__: target for targets in GROUPS.values() for target in targets}


@contextmanager
def opened(name, folder):
    """The target's functions and its seeds, each by the name of the way in."""
    with ExitStack() as stack:
        ways = list(TARGETS[name](folder, stack))
        yield {way: take for way, take, _ in ways}, {way: seeds for way, _, seeds in ways}
