"""Real Celery workers, started by the command, on each broker."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from careveil_cli.nodes import free_ports
from careveil_cloud.jobs.broker import celery_app
from tests.needs import need, need_module
from tests.serving import (
    Serving,
    command_running,
    has_ended,
    is_listening,
    keys_of,
    network,
    patients,
    send,
    wait_until,
)

X = patients(3)


@contextmanager
def redis_running(port, directory):
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", directory]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            yield wait_until(lambda: is_listening(port))
        finally:
            server.kill()


@pytest.fixture
def redis_port():
    need(shutil.which("redis-server"), "redis-server")
    need_module("redis")
    return free_ports(1)[0]


class Batch:
    def __init__(self, serving):
        self.site = serving.site("north")
        self.keys = keys_of(self.site, serving.register(network()))

    def submit(self):
        job = json.loads(send(self.site, "POST", f"{self.keys.path}/jobs", self.keys.client.encrypt(X)))
        self.path = f"/api/v1/jobs/{job['id']}"

    def status(self):
        return json.loads(send(self.site, "GET", self.path))

    def check_result(self):
        wait_until(lambda: self.status()["state"] in ("done", "failed"))
        scores = self.keys.client.decrypt(send(self.site, "GET", f"{self.path}/result"))
        np.testing.assert_allclose(scores, network().scores(X), atol=1e-3)


def hold_mid_job(worker, batch):
    """Pause the worker's evaluating process, so that the next job is certain to be running and unfinished."""
    batch.submit()
    batch.check_result()
    [celery] = worker.children()
    [evaluator] = celery.children()
    evaluator.suspend()
    batch.submit()
    wait_until(lambda: batch.status()["state"] == "running")
    return celery, evaluator


@pytest.mark.parametrize("broker", ["folder", "redis"])
def test_a_job_survives_its_workers_death(tmp_path, broker, request):
    with ExitStack() as stack:
        jobs = {"lease_seconds": 1}
        if broker == "redis":
            port = request.getfixturevalue("redis_port")
            stack.enter_context(redis_running(port, tmp_path))
            jobs["broker_url"] = f"redis://127.0.0.1:{port}/0"
        serving = stack.enter_context(Serving(tmp_path, jobs=jobs))
        batch = Batch(serving)
        with command_running("cloud", "worker", serving.cloud.directory) as worker:
            celery, evaluator = hold_mid_job(worker, batch)
            celery.kill()
            evaluator.kill()
        with command_running("cloud", "worker", serving.cloud.directory):
            batch.check_result()
        assert batch.status()["attempts"] == 2


def test_sigterm_hands_the_job_back_and_leaves_no_process(tmp_path):
    # With so long a lease, only Celery's message can have started the jobs.
    with Serving(tmp_path, jobs={"lease_seconds": 3600}) as serving:
        batch = Batch(serving)
        with command_running("cloud", "worker", serving.cloud.directory) as worker:
            processes = hold_mid_job(worker, batch)
        assert all(map(has_ended, processes))
        assert (batch.status()["state"], batch.status()["attempts"]) == ("queued", 0)


def test_jobs_are_accepted_while_redis_is_down_and_done_once_it_is_back(tmp_path, redis_port):
    with Serving(tmp_path, jobs={"lease_seconds": 1, "broker_url": f"redis://127.0.0.1:{redis_port}/0"}) as serving:
        batch = Batch(serving)
        with command_running("cloud", "worker", serving.cloud.directory):
            for _ in range(2):
                batch.submit()
                with redis_running(redis_port, tmp_path):
                    batch.check_result()


def test_a_message_is_json_and_nothing_else_is_accepted(tmp_path):
    with Serving(tmp_path) as serving:
        Batch(serving).submit()
        [message] = (serving.cloud.home / "queue").iterdir()
        assert json.loads(message.read_text())["content-type"] == "application/json"
        assert celery_app(serving.cloud).conf.accept_content == ["json"]
