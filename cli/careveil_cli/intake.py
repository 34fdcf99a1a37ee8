"""What the commands that work through the gateway share."""

import gc
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, cast

import httpx

from careveil.errors import InputError
from careveil.service.settings import Address
from careveil_cli.terminal import progress, say
from careveil_gateway.edge import EdgeClient
from careveil_gateway.intake.assembly import Part
from careveil_gateway.intake.formats import UnknownFormatError
from careveil_gateway.intake.items import named
from careveil_gateway.intake.losses import AHEAD, EMPTY, UNDATED, UNSCORED
from careveil_gateway.intake.pipeline import Outcome, take_files
from careveil_gateway.intake.report import WAITS, Report
from careveil_gateway.intake.sources import Source
from careveil_gateway.service import Gateway

_REJECTS_SHOWN = 100
_THIS_MACHINE = {"127.0.0.1", "::1", "localhost", "0.0.0.0", "::"}


@contextmanager
def open_gateway(directory: Path) -> Iterator[Gateway]:
    """The site's gateway. An edge node that lives in this directory is run in this process, serving or not."""
    with closing(Gateway(directory)) as gateway:
        address = Address.load(directory, "edge")
        if address.url or address.host not in _THIS_MACHINE:
            yield gateway
            return
        from careveil_edge.service import Edge

        with closing(Edge(directory)) as edge:
            transport = httpx.WSGITransport(edge.create_app())
            gateway.edge = EdgeClient(address.base_url, gateway.tokens, transport)
            yield gateway


def named_source(gateway: Gateway, name: str | None) -> Source:
    """A source needs no settings, but a slip in the name of one that has some would lose them."""
    known = gateway.settings.sources
    if name and name not in known and (near := get_close_matches(name.lower(), known, 1, 0.8)):
        raise InputError(f'the settings have no [gateway.sources.{name}]; add it, unless you meant "{near[0]}"')
    return gateway.source(name)


def of_patient(source: Source, patient: str | None) -> Source:
    return source if patient is None else replace(source, patient=named(patient))


def files_under(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched in full. Patients and medications come first, so that little has to wait for them."""
    files: list[Path] = []
    for path in paths:
        found = (it for it in path.rglob("*") if not any(part[0] == "." for part in it.relative_to(path).parts))
        files += sorted(it for it in found if it.is_file()) if path.is_dir() else [path]
    return sorted(files, key=_turn)


def _turn(path: Path) -> int:
    words = path.name.lower().replace("-", ".").replace("_", ".").split(".")
    if "deleted" in (path.parent.name, *words):
        return 2
    return 0 if words[0] in ("patient", "medication") else 1


def read_files(paths: Iterable[Path], source: Source, take: Callable[[list[Part]], None]) -> list[Outcome]:
    """Pass the files' items to `take`, showing progress. A file in no known format is only an error if it was named."""
    given = list(paths)
    files = files_under(given)
    gc.freeze()  # Or every full collection would walk through the imported libraries again.
    gc.set_threshold(50_000)
    with progress() as display:
        task = display.add_task("Reading", total=sum(path.stat().st_size for path in files))

        def opener(path: Path) -> BinaryIO:
            if not path.is_file():
                return io.BytesIO(path.read_bytes())  # A pipe cannot be read twice.
            return cast(BinaryIO, io.BufferedReader(_Watched(path, lambda size: display.advance(task, size)), 2**18))

        outcomes = take_files(files, source, take, opener)
    foreign = [it for it in outcomes if isinstance(it.refusal, UnknownFormatError) and it.path not in given]
    for outcome in foreign[:_REJECTS_SHOWN]:
        say(f"{outcome.path}: passed over: {outcome.refusal}")
    if len(foreign) == len(outcomes):
        raise InputError(f"found nothing to read in {', '.join(map(str, given))}")
    passed_over = {it.path for it in foreign}
    return [outcome for outcome in outcomes if outcome.path not in passed_over]


class _Watched(io.FileIO):
    """Reports how far reading has got."""

    def __init__(self, path: Path, advance: Callable[[int], None]) -> None:
        super().__init__(path)
        self._advance = advance
        self._furthest = 0

    def readinto(self, buffer: "memoryview") -> int | None:  # type: ignore[override]
        size = super().readinto(buffer)
        if (gained := self.tell() - self._furthest) > 0:
            self._furthest += gained
            self._advance(gained)
        return size


def total_of(outcomes: list[Outcome]) -> Report:
    total = Report()
    for outcome in outcomes:
        total.add(outcome.report)
    return total


def say_rejects(outcomes: list[Outcome]) -> None:
    listed = [f"{it.path}: {reject.position}: {reject.reason}" for it in outcomes for reject in it.report.rejects]
    for line in listed[:_REJECTS_SHOWN]:
        say(line)
    if (more := sum(it.report.rejected for it in outcomes) - _REJECTS_SHOWN) > 0:
        say(f"... and {more:,} more rejects; `careveil site import --json` lists them")


def say_skipped(report: Report) -> None:
    """And what the other valid records did not give."""
    for reason in (EMPTY, UNSCORED, UNDATED, AHEAD, WAITS):
        if count := report.warned[reason]:
            say(f"{count:,} record{'s' * (count > 1)}: {reason}")
    if report.skipped:
        say(f"Skipped: {'; '.join(f'{kind} ({count:,})' for kind, count in report.skipped.most_common())}")


def described(report: Report) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in report.counts().items() if count or name == "facts")


def raise_refusals(outcomes: list[Outcome]) -> None:
    """Fail if a file could not be read, or if every record that could have given facts was rejected."""
    refusals = [
        f"{it.path}: {it.refusal}" + (f" (after {it.report.records:,} records)" if it.report.records else "")
        for it in outcomes
        if it.refusal
    ]
    if refusals:
        raise InputError("\n".join(refusals))
    total = total_of(outcomes)
    if total.rejected and total.rejected >= total.records - total.skipped.total() and not total.patients:
        raise InputError("every record was rejected")
