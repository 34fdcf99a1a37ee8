"""Giving hospital data to a site's gateway, and telling what became of it."""

import gc
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import click

import careveil_edge
import careveil_gateway
from careveil.errors import InputError, UnavailableError
from careveil_cli.terminal import (
    DIRECTORY,
    directory_argument,
    id_system_option,
    operator,
    progress,
    say,
    spelling_options,
)

if TYPE_CHECKING:
    from careveil_gateway import Delivery, FileOutcome, Gateway, IntakeReport, Source


_TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet"}
_THIS_MACHINE = {"127.0.0.1", "::1", "localhost", "0.0.0.0", "::"}
_PASSED_OVER_SHOWN = 100
_REJECTS_SHOWN = 100


class _FileOrDatabase(click.Path):
    """A database's URL stays text."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if re.match(r"[a-z0-9+]+://", str(value)) else super().convert(value, param, ctx)


_INPUT = _FileOrDatabase(exists=True, path_type=Path)
_source_option = click.option(
    "--source", metavar="NAME", help="The sending system, as under [gateway.sources] in the site's settings."
)
_wearer_option = click.option(
    "--patient", metavar="NUMBER", help="Whose device data it is: a record number, or SYSTEM|VALUE."
)


@click.command()
@directory_argument
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_INPUT)
@_source_option
@_wearer_option
@click.option("--dry-run", is_flag=True, help="Store nothing, and print a draft of the site's mapping file.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON, with rejects and unmapped codes.")
@click.option("--study", metavar="NAME|FILE", help="FILE is a table for this study, and replaces the one before.")
@click.option("--id", "id_column", metavar="COLUMN", help="The table's ids.  [default: the study's id column]")
@id_system_option
@click.option(
    "--distinct-patients", is_flag=True, help="Confirm that each row of a table without ids is another person."
)
@spelling_options
def site_import(
    directory: Path,
    files: tuple[Path | str, ...],
    source: str | None,
    patient: str | None,
    dry_run: bool,
    as_json: bool,
    study: str | None,
    id_column: str | None,
    id_system: str | None,
    distinct_patients: bool,
    **spelling: Any,
) -> None:
    """Store hospital data, or a study's table, at the site.

    A FILE may be a folder, or the URL of an OMOP database. The site need not be serving. Importing the same data again
    changes nothing.
    """
    is_table = study or any(_TABLES.intersection(path.suffixes) for path in files if isinstance(path, Path))
    if not is_table:
        if id_column or id_system or distinct_patients or any(spelling.values()):
            raise click.UsageError(
                "--id, --id-system, --distinct-patients, --decimal and --dates are for a table; name its --study"
            )
        _import_records(directory, files, source, patient, dry_run, as_json)
        return
    if len(files) > 1 or dry_run or isinstance(files[0], str):
        raise click.UsageError("a table is imported by itself, and without --dry-run")
    if study is None:
        raise click.UsageError("a table needs --study: only the columns that its study declares are kept")
    from careveil.study import read_study
    from careveil.tables import Spelling

    with open_gateway(directory) as gateway:
        counts = careveil_gateway.import_table(
            gateway,
            operator(),
            files[0],
            read_study(study) if Path(study).is_file() else study,
            id_column=id_column,
            id_system=id_system,
            distinct_patients=distinct_patients,
            spelling=Spelling(**spelling),
        )
    click.echo(json.dumps(counts) if as_json else ", ".join(f"{name}: {count:,}" for name, count in counts.items()))


def _import_records(
    directory: Path, files: tuple[Path | str, ...], name: str | None, patient: str | None, dry_run: bool, as_json: bool
) -> None:
    with closing(careveil_gateway.Gateway(directory)) if dry_run else open_gateway(directory) as gateway:
        take = (
            careveil_gateway.Preview(gateway, keep_facts=False).add
            if dry_run
            else partial(careveil_gateway.store, gateway, operator())
        )
        outcomes = _read_files(files, _of_patient(_named_source(gateway, name), patient), take)
    total = _total_of(outcomes)
    if as_json:
        rejects = [
            {"file": str(outcome.path), "position": reject.position, "reason": reject.reason}
            for outcome in outcomes
            for reject in outcome.report.rejects
        ]
        unmapped = [{**code._asdict(), "count": count} for code, count in total.unmapped_codes.most_common()]
        listed = {"rejects": rejects, "unmapped_codes": unmapped, "skipped_kinds": total.skipped}
        click.echo(json.dumps(total.counts() | listed | {"warned": total.warned}, indent=2))
    else:
        _say_rejects(outcomes)
        _say_losses(total)
        if total.unnumbered:
            say(f"The patients in {total.unnumbered:,} records {careveil_gateway.UNNUMBERED}")
        if dry_run:
            click.echo(careveil_gateway.draft_mapping(total.unmapped_codes), nl=False)
            say(f"Nothing was stored. An import would give {_described(total)}")
        else:
            click.echo(_described(total))
            if total.unmapped:
                say("--dry-run lists the unmapped codes, as a draft of the site's mapping file")
    _raise_refusals(outcomes)


@click.command()
@directory_argument
@click.argument("source")
@click.option("--all", "everything", is_flag=True, help="Also fetch what has not changed, as after mapping a code.")
@click.option("--public-key", is_flag=True, help="Fetch nothing, and print the key set to register at the server.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def site_pull(directory: Path, source: str, everything: bool, public_key: bool, as_json: bool) -> None:
    """Store what is new on the FHIR server of SOURCE.

    SOURCE is a name under [gateway.sources] in the site's settings. The site need not be serving. A pull that was cut
    short goes on where it stopped.
    """
    if public_key:
        with closing(careveil_gateway.Gateway(directory)) as gateway:
            key = careveil_gateway.signing_key(gateway, source)
        click.echo(json.dumps({"keys": [key.as_dict(private=False)]}, indent=2))
        return
    with open_gateway(directory) as gateway, progress() as display:
        _collect_seldom()
        display.add_task("Pulling", total=None)
        pulled = careveil_gateway.pull_source(gateway, source, operator(), everything=everything)
    report = pulled.report
    if as_json:
        rejects = [{"position": it.position, "reason": it.reason} for it in report.rejects]
        told = {"by": pulled.by, "until": pulled.until or None, "notes": pulled.notes, "rejects": rejects}
        click.echo(json.dumps(report.counts() | told | {"warned": report.warned}, indent=2))
    else:
        say(*(f"{it.position}: {it.reason}" for it in report.rejects[:_REJECTS_SHOWN]))
        _say_losses(report)
        say(*(f"Note: {note}" for note in pulled.notes))
        if report.unnumbered:
            say(f"The patients in {report.unnumbered:,} records {careveil_gateway.UNNUMBERED}")
        click.echo(_described(report))
        if report.unmapped:
            say("The dashboard's data-quality page lists the unmapped codes; after mapping one, pull with --all")
    if pulled.fault:
        raise UnavailableError(pulled.fault)
    say(f"All that the server had at {pulled.until} has been fetched, by {pulled.by}")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_INPUT)
@click.option("--site", type=DIRECTORY, help="Use this site's pseudonyms, settings and mapping file.")
@_source_option
@_wearer_option
def redact(files: tuple[Path | str, ...], site: Path | None, source: str | None, patient: str | None) -> None:
    """Show what the gateway would keep of these files or folders.

    It prints JSON Lines, and stores nothing. Without --site, the pseudonyms are made with a key that is thrown away, so
    they differ from run to run, and device data that names no patient is shown as `waiting`. An import of it needs
    --patient.
    """
    import msgspec

    from careveil.concepts import catalogue

    if source and not site:
        raise click.UsageError("--source needs --site")
    gateway = careveil_gateway.Gateway(site) if site else None
    concepts = gateway.catalogue if gateway else catalogue()
    preview = careveil_gateway.Preview(gateway)
    sender = (
        _named_source(gateway, source)
        if gateway
        else careveil_gateway.Source(stand_in=careveil_gateway.Subject((), ("the wearer",)))
    )
    outcomes = _read_files(files, _of_patient(sender, patient), preview.add)
    for pseudonym, fact, is_waiting in preview.facts():
        line = {"patient": pseudonym, "concept": fact.concept, "date": fact.date, "value": fact.value}
        optional = {"comparator": fact.comparator, "end": fact.end, "recorded": fact.recorded, "waiting": is_waiting}
        shown = line | {"unit": concepts[fact.concept].unit} | {name: it for name, it in optional.items() if it}
        sys.stdout.write(msgspec.json.encode(shown).decode() + "\n")
    _say_rejects(outcomes)
    _raise_refusals(outcomes)
    _say_losses(total := _total_of(outcomes))
    say(_described(total))


@click.command()
@directory_argument
def site_concepts(directory: Path) -> None:
    """List the site's concepts, and check its mapping file."""
    from careveil.concepts import read_catalogue

    for concept in read_catalogue(directory).values():
        values = "{:g} to {:g} ".format(*concept.range) if concept.range else ", ".join(concept.categories or ())
        click.echo(f"{concept.name:24} {concept.kind:13} {concept.label:52} {values}{concept.unit or ''}".rstrip())


@click.command()
@directory_argument
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def site_terminology(directory: Path, paths: tuple[Path, ...]) -> None:
    """Load vocabularies and questionnaires.

    Each of PATHS is a folder of OHDSI's vocabulary files; a FHIR ValueSet, ConceptMap, CodeSystem or Questionnaire in
    JSON, or a bundle of them; or the YAML rules of an instrument. Records that are imported afterwards use them.
    """
    from careveil.concepts import load_terminology

    for path in paths:
        say(f"Loaded {load_terminology(directory, path)}")


@contextmanager
def open_gateway(directory: Path, *, only_consents: bool = False) -> "Iterator[Gateway]":
    """The site's gateway. An edge node that lives in this directory is run in this process, serving or not."""
    import httpx

    from careveil.service.settings import Address

    with closing(careveil_gateway.Gateway(directory)) as gateway:
        address = Address.load(directory, "edge")
        if address.url or address.host not in _THIS_MACHINE:
            yield gateway
            return

        kind = careveil_edge.EdgeForConsents if only_consents else careveil_edge.EdgeApp
        with closing(kind(directory)) as edge:
            transport = httpx.WSGITransport(edge.create_app())
            gateway.edge = careveil_gateway.EdgeClient(address.base_url, gateway.signer, transport)
            yield gateway


def _named_source(gateway: "Gateway", name: str | None) -> "Source":
    """A source needs no settings, but a slip in the name of one that has some would lose them."""
    from difflib import get_close_matches

    known = gateway.settings.sources
    if name and name not in known and (near := get_close_matches(name.lower(), known, 1, 0.8)):
        raise InputError(f'the settings have no [gateway.sources.{name}]; add it, unless you meant "{near[0]}"')
    return gateway.source(name)


def _of_patient(source: "Source", patient: str | None) -> "Source":
    return source if patient is None else replace(source, patient=careveil_gateway.named(patient))


def _files_under(paths: Iterable[Path]) -> list[Path]:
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


def _read_files(
    paths: Iterable[Path | str], source: "Source", take: "Callable[[list[Delivery]], None]"
) -> "list[FileOutcome]":
    """Pass the files' items to `take`, showing progress. A file in no known format is only an error if it was named."""
    inputs = list(paths)
    given = [it for it in inputs if isinstance(it, Path)]
    files, take_files = _files_under(given), careveil_gateway.take_files
    _collect_seldom()
    with progress() as display:
        task = display.add_task("Reading", total=sum(path.stat().st_size for path in files))

        def opener(path: Path) -> BinaryIO:
            if not path.is_file():
                return io.BytesIO(path.read_bytes())  # A pipe cannot be read twice.
            return cast(BinaryIO, io.BufferedReader(_Watched(path, lambda size: display.advance(task, size)), 2**18))

        outcomes = take_files(files, source, take, opener)
        for address in (it for it in inputs if isinstance(it, str)):
            outcomes += careveil_gateway.take_database(address, source, take)
    foreign = [
        it for it in outcomes if isinstance(it.refusal, careveil_gateway.UnknownFormatError) and it.path not in given
    ]
    for outcome in foreign[:_PASSED_OVER_SHOWN]:
        say(f"{outcome.path}: passed over: {outcome.refusal}")
    if len(foreign) == len(outcomes):
        raise InputError(f"found nothing to read in {', '.join(map(str, given))}")
    passed_over = {it.path for it in foreign}
    return [outcome for outcome in outcomes if outcome.path not in passed_over]


def _collect_seldom() -> None:
    gc.freeze()  # Or every full collection would walk through the imported libraries again.
    gc.set_threshold(50_000)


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


def _total_of(outcomes: "list[FileOutcome]") -> "IntakeReport":
    total = careveil_gateway.IntakeReport()
    for outcome in outcomes:
        total.add(outcome.report)
    return total


def _say_rejects(outcomes: "list[FileOutcome]") -> None:
    listed = [f"{it.path}: {reject.position}: {reject.reason}" for it in outcomes for reject in it.report.rejects]
    say(*listed[:_REJECTS_SHOWN])
    if (more := sum(it.report.rejected for it in outcomes) - _REJECTS_SHOWN) > 0:
        say(f"... and {more:,} more rejects; `careveil site import --json` lists them")


def _say_losses(report: "IntakeReport") -> None:
    """The warnings, but for the two of which an import says more."""
    for reason, count in report.warned.items():
        if reason != careveil_gateway.UNMAPPED and not reason.endswith(careveil_gateway.UNNUMBERED):
            say(f"{count:,} record{'s' * (count > 1)}: {reason}")
    if report.skipped:
        say(f"Skipped: {'; '.join(f'{kind} ({count:,})' for kind, count in report.skipped.most_common())}")


def _described(report: "IntakeReport") -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in report.counts().items() if count or name == "facts")


def _raise_refusals(outcomes: "list[FileOutcome]") -> None:
    """Fail if a file could not be read, or if every record that could have given facts was rejected."""
    refusals = [
        f"{it.path}: {it.refusal}" + (f" (after {it.report.records:,} records)" if it.report.records else "")
        for it in outcomes
        if it.refusal
    ]
    if refusals:
        raise InputError("\n".join(refusals))
    total = _total_of(outcomes)
    if total.rejected and total.rejected >= total.records - total.skipped.total() and not total.patients:
        raise InputError("every record was rejected")
