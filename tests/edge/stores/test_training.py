"""Training through a real cloud, and what becomes of the model."""

import threading

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from careveil.errors import InputError, NotFoundError, RefusedError
from careveil.features import encode
from careveil.federation.simulation import amended
from careveil.model import Model
from careveil.study import parse_study
from careveil_cloud.jobs.tables import jobs
from careveil_cloud.registry import models
from careveil_cloud.stores import contents
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.encrypted.stored import downloaded
from careveil_edge.records import rights
from careveil_edge.service import Edge
from careveil_edge.stores import rows, training
from careveil_edge.stores.listing import list_stores
from careveil_edge.stores.remote import holdings
from careveil_edge.training import news
from tests.consortium import held, read, table
from tests.core.learners.public_cohorts import pooled
from tests.edge.clinic import Clinic
from tests.edge.ensembles.ward import STUDY_TEXT, fill, get, prediction, settle
from tests.serving import Serving, command_running, wait_until
from tests.stores import STUDY, with_store

NAME = "relapse-at-east"
MATRIX = encode(STUDY, table("east", 200))


class Killed(BaseException):
    pass


def die_at(last):
    def on_step(steps):
        if steps == last:
            raise Killed

    return on_step


def assert_is_scikit_learns(edge):
    reference = pooled(LogisticRegression()).fit(MATRIX.x, MATRIX.y[:, 0]).predict_proba(MATRIX.x)[:, 1]
    np.testing.assert_allclose(downloaded(edge, NAME).predict(MATRIX.x)[:, 0], reference, atol=0.03)


def steps_asked(cloud):
    return [call.route for call in cloud.calls if "/editions/" in call.route and call.route.endswith("/jobs")]


def test_the_model_is_registered_sealed_and_served_with_encrypted_weights(cloud):
    edge, other = with_store(cloud), cloud.site("north")

    assert training.train(edge, "admin", STUDY.name) == f"{NAME}/1"

    assert_is_scikit_learns(edge)
    model, found = downloaded(edge, NAME), read(cloud.cloud, models.find, NAME)
    with pytest.raises(InputError):
        Model.from_bytes(read(cloud.cloud, models.download, found).content)
    encrypted = EncryptedModel.from_cloud(edge, NAME).scores(MATRIX.x[:2])
    np.testing.assert_allclose(encrypted, model.scores(MATRIX.x[:2]), atol=1e-3)
    assert cloud.calls[-1].route.endswith("/evaluations")
    sent = b"".join(call.body for call in cloud.calls)
    assert not any(each.tobytes() in sent for each in (model.preprocessing.fill[0], model.layers[0].bias[0]))
    assert not read(cloud.cloud, lambda connection: connection.execute(jobs.select()).all())

    news.refresh(other)
    assert held(other) == {}
    with pytest.raises(NotFoundError):
        EncryptedModel.from_cloud(other, NAME)


def test_the_model_has_a_surrogate_and_a_weight_in_a_patients_prediction(cloud, monkeypatch):
    secret = Edge.secret
    monkeypatch.setattr(Edge, "secret", lambda edge, name: bytes(32) if name == "hold-out" else secret(edge, name))
    clinic = Clinic(cloud.site("east"))
    fill(clinic, 300)
    clinic.admit("a", 34)
    rows.refresh(clinic.edge, "admin", parse_study(STUDY_TEXT), "linear")

    model = training.train(clinic.edge, "admin", "ward")
    settle(clinic)

    found, report = prediction(clinic, "a"), get(clinic, f"/models/{model}")
    # The truth in this synthetic ward is 39.
    assert found["value"] == pytest.approx(39, abs=2)
    assert found["weights"][model] > 0
    assert found["weights"].keys() == {model, "ward/local"}
    assert (report["source"], report["learner"]) == ("encrypted", "linear")
    assert report["targets"][0]["surrogate"]["linear_fidelity"] > 0.95


def test_a_network_on_ciphertexts_is_the_one_that_the_clear_gives(cloud):
    study = amended(STUDY, learner={"name": "mlp", "rounds": 6, "network": {"hidden": [4]}})
    edge = with_store(cloud, study=study)

    training.train(edge, "admin", study.name)

    edition = rows.edition_of(edge, study.name)
    state = edition.design.descent(edition.examples).run(lambda step: step.gradient(edition.examples))
    clear = edition.design.model(state["weights"], edition.examples)
    np.testing.assert_allclose(downloaded(edge, NAME).predict(MATRIX.x), clear.predict(MATRIX.x), atol=0.03)
    assert clear.predict(MATRIX.x).std() > 0.2


def test_the_sites_worker_resumes_a_killed_training_even_if_the_cloud_lost_the_store(cloud, monkeypatch):
    edge, stop = with_store(cloud), threading.Event()
    with pytest.raises(Killed):
        training.train(edge, "admin", STUDY.name, on_step=die_at(2))
    contents.remove(cloud.cloud, "east", holdings(edge).stores[0].id)
    monkeypatch.setattr(training, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(training, "_ABANDONED_SECONDS", 0)

    thread = threading.Thread(target=training.run, args=(edge, stop))
    thread.start()
    wait_until(lambda: list_stores(edge).stores[0].training != "running")
    stop.set()
    thread.join()

    assert_is_scikit_learns(edge)
    assert len(steps_asked(cloud)) == list_stores(edge).stores[0].steps > 2


def test_an_erasure_during_training_starts_it_again_without_the_patient(cloud):
    edge, seen = with_store(cloud), []

    def on_step(steps):
        seen.append(steps)
        if len(seen) == 2:
            rights.erase(edge, "officer", "east-0")

    training.train(edge, "admin", STUDY.name, on_step=on_step)

    assert seen[:4] == [1, 2, 1, 2]
    assert list_stores(edge).stores[0].rows == 199


def test_a_run_that_cannot_be_right_stops_with_the_reason_and_no_model(cloud):
    study = amended(STUDY, learner={"rounds": 1})
    edge = with_store(cloud, study=study)
    edition = rows.edition_of(edge, study.name)
    [block] = edition.remote.blocks
    with cloud.cloud.database.write() as connection:
        wrong = edition.remote.owner.encrypt_block(edition.examples[:100])
        connection.execute(contents.store_blocks.update().filter_by(id=block).values(content=wrong))

    with pytest.raises(RefusedError, match="without a model: the gradient from the ciphertexts is not"):
        training.train(edge, "admin", study.name)

    assert list_stores(edge).stores[0].training == "failed"
    assert read(cloud.cloud, models.list_versions) == []


def test_a_celery_worker_that_is_killed_is_followed_by_another(tmp_path):
    with Serving(tmp_path, jobs={"lease_seconds": 1}) as serving:
        edge = with_store(serving)
        first = serving.enter_context(command_running("cloud", "worker", serving.cloud.directory))

        def on_step(steps):
            if steps == 2:
                for process in [*first.children(recursive=True), first]:
                    process.kill()
                serving.enter_context(command_running("cloud", "worker", serving.cloud.directory))

        training.train(edge, "admin", STUDY.name, on_step=on_step)

        assert list_stores(edge).stores[0].steps > 2
        assert_is_scikit_learns(edge)
