"""The site's ensembles as they stand, read from the database only when one of their parts has changed."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, select

from careveil.site_models.ensemble import Ensemble
from careveil.site_models.fit import Fit
from careveil.study import read_study, ready_studies
from careveil_edge import job_queue
from careveil_edge.job_queue import JobKind
from careveil_edge.model_list import held_models
from careveil_edge.predictions.ensembles.grouping import ModelGroup, UngroupedModel, group_models
from careveil_edge.schema import fits
from careveil_edge.service import Edge


@dataclass(frozen=True)
class CachedEnsemble:
    group: ModelGroup
    ensemble: Ensemble
    fit: Fit | None = None
    fitted: datetime | None = None


@dataclass(frozen=True)
class SiteEnsembles:
    stamp: str
    """Changes whenever a prediction could."""
    entries: list[CachedEnsemble]
    ungrouped: list[UngroupedModel]

    @property
    def for_patients(self) -> list[CachedEnsemble]:
        """Those that read a patient's facts and have a model."""
        return [entry for entry in self.entries if entry.ensemble.study.reads_facts and entry.ensemble.members]


class EnsembleCache:
    """May be shared by threads."""

    def __init__(self, edge: Edge) -> None:
        named = edge.settings.predictions.studies
        self._own = [read_study(name if name in ready_studies() else edge.directory / name) for name in named]
        self._loaded: tuple[object, SiteEnsembles] | None = None

    def current(self, connection: Connection) -> SiteEnsembles:
        held = held_models(connection)
        started = dict(connection.execute(select(fits.c.question, fits.c.started).order_by(fits.c.question)).all())
        stamp = f"{[(each.id, each.sha256) for each in held]} {started} {[study.digest for study in self._own]}"
        state, loaded = (stamp, [each.has_surrogates for each in held]), self._loaded
        if loaded is None or loaded[0] != state:
            groups, ungrouped = group_models(connection, self._own)
            entries = [_entry(connection, group) for group in groups]
            loaded = self._loaded = state, SiteEnsembles(stamp, entries, ungrouped)
        return loaded[1]


def forget_rows(connection: Connection) -> None:
    """Delete every local model from which patients' rows can be read. The worker fits others."""
    if connection.execute(delete(fits).where(fits.c.holds_rows)).rowcount:
        job_queue.request(connection, JobKind.MODELS_CHANGED)


def _entry(connection: Connection, group: ModelGroup) -> CachedEnsemble:
    row = connection.execute(select(fits.c.content, fits.c.started).where(fits.c.question == group.name)).first()
    if row is None:
        return CachedEnsemble(group, Ensemble(group.study, tuple(group.given)))
    fit = Fit.from_bytes(row.content)
    return CachedEnsemble(group, fit.ensemble(group.study, group.given), fit, datetime.fromtimestamp(row.started, UTC))
