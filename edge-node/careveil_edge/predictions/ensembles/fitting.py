"""Fitting and storing the local model and the weights of each study that is due."""

import logging
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import delete, select

from careveil.errors import CareveilError, QuotaError
from careveil.features import PATIENT, Matrix, encode
from careveil.service.database import put_row
from careveil.site_models.ensemble import Member
from careveil.site_models.fitting import fit
from careveil.study import Learner, Study
from careveil_edge import job_queue
from careveil_edge.job_queue import JobKind
from careveil_edge.model_list import held_models
from careveil_edge.predictions.ensembles import hosted, schedule
from careveil_edge.predictions.ensembles.cache import EnsembleCache
from careveil_edge.predictions.ensembles.grouping import ModelGroup
from careveil_edge.records.patients import Withdrawals, may_train
from careveil_edge.records.training import held_out, training_frame
from careveil_edge.schema import fits, hosted_answers, patients
from careveil_edge.service import Edge

log = logging.getLogger(__name__)

_MAX_PATIENTS = 20_000
"""Pseudonyms are hashes, so the first so many are a fair sample."""
_MIN_ASKED, _MAX_ASKED = 16, 256


def fit_due(edge: Edge) -> None:
    """A fault in one study is raised once the others have been fitted."""
    with edge.database.read() as connection:
        groups = schedule.due(edge, connection)
    faults = []
    for group in groups:
        try:
            _fit(edge, group)
        except Exception as fault:
            faults.append(fault)
    with edge.database.write() as connection:
        current = [entry.group.name for entry in edge.part(EnsembleCache).current(connection).entries]
        connection.execute(delete(fits).where(fits.c.question.not_in(current)))
        held = [model.id for model in held_models(connection)]
        connection.execute(delete(hosted_answers).where(hosted_answers.c.model.not_in(held)))
    if faults:
        raise faults[0]


def _fit(edge: Edge, group: ModelGroup) -> None:
    study, started = group.study, time.time()
    with edge.database.read() as connection:
        since, revisions = Withdrawals(connection), schedule.revisions(connection)
        willing = select(patients.c.patient).where(may_train(connection)).order_by(patients.c.patient)
        sample = connection.scalars(willing.where(patients.c.present).limit(_MAX_PATIENTS)).all()
        frame = training_frame(connection, study, sample if study.reads_facts else None)
    owners = frame[PATIENT].to_list()
    edge.audit_now("worker", "local-model.read", sorted(set(owners)), study=study.name)
    matrix = encode(study, frame, strict=False)
    held = held_out(edge, owners, study.learner.holdout or Learner().holdout)
    members = [member for member in group.given if member.model is None]
    reached = [_ask_about_held_out(edge, study, member, owners, matrix, held, since) for member in members]
    with edge.database.read() as connection:
        asked = hosted.known(connection, study, members, owners, matrix.x)
    made = fit(study, group.given, matrix, held, edge.disclosure, asked, owners)
    row = {
        "given": group.given_ids,
        "revisions": revisions,
        "started": started,
        "incomplete": not all(reached),
        "holds_rows": bool(made.local and made.local.holds_rows),
        "content": made.to_bytes(),
    }
    with edge.database.write() as connection:
        # First, so that the audit log's lock makes an erasure and this take turns.
        edge.audit.record(connection, "worker", "local-model.fit", study=study.name, rows=len(owners))
        if since.later(connection).isdisjoint(owners):
            put_row(connection, fits, question=group.name, **row)
            job_queue.request(connection, JobKind.MODELS_CHANGED)


def _ask_about_held_out(
    edge: Edge,
    study: Study,
    member: Member,
    owners: Sequence[str],
    matrix: Matrix,
    held: NDArray[np.bool_],
    since: Withdrawals,
) -> bool:
    """One row for each held-out patient, for half the site's allowance at most. False if the cloud did not answer."""
    with edge.database.read() as connection:
        open_rows = hosted.unanswered(hosted.known(connection, study, [member], owners, matrix.x), member, len(owners))
    answered = {owners[row] for row in np.flatnonzero(held & ~open_rows).tolist()}
    usable = np.flatnonzero(held & ~np.isnan(matrix.y).all(axis=1))
    # The order of the hashes is as good as a random one, and the same in every fit.
    in_order = sorted(zip(hosted.row_names(study, matrix.x[usable]), usable.tolist(), strict=True))
    rows = list({owners[row]: row for _, row in in_order if owners[row] not in answered}.values())
    if not edge.settings.predictions.hosted_share or len(answered) + len(rows) < _MIN_ASKED or not rows:
        return True
    try:
        asker = hosted.HostedModelClient(edge, study, member)
        most = min(min(asker.allowance // 2, _MAX_ASKED) - len(answered), (asker.allowance - asker.spent) * 8 // 9)
        if (rows := rows[: max(most, 0)]) and len(answered) + len(rows) >= _MIN_ASKED:
            asker.ask([owners[row] for row in rows], matrix.x[rows], since)
    except CareveilError as error:
        log.warning("%s is not weighed this time: %s", member.id, error)
        return isinstance(error, QuotaError)
    return True
