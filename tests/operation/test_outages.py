"""Real servers crash, and a real disk fills, while requests keep coming."""

import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from careveil.errors import UnavailableError
from careveil_edge.encrypted.model import EncryptedModel
from tests.cloud.runs.test_crashes import begin, check_outcome, step_of
from tests.cluster import Cluster, TappedCloud
from tests.consortium import NAMES, study_with
from tests.gateway.hospital import MRN, careveil
from tests.needs import need
from tests.operation.site import Load, RunningSite
from tests.servers.production import nodes_on_servers
from tests.serving import Serving, keys_of, network, patients, send, wait_until

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def check_answers(site, load, cause):
    """Each request was acknowledged and is stored, or was clearly refused and can be sent again."""
    acknowledged, refused = load.numbers(200), load.numbers(503)
    assert len(acknowledged) + len(refused) == len(load.answers)
    assert all(cause in load.answers[number].text for number in refused)
    assert all(load.answers[number].headers["Retry-After"] for number in refused)
    assert all(map(site.holds, acknowledged))
    assert all(site.send(number).is_success and site.holds(number) for number in refused)


def test_a_site_loses_nothing_when_postgresql_crashes(make_node, own_postgresql):
    gateway, edge = ({"database_url": own_postgresql.new_url()} for _ in range(2))
    directory = make_node("north", gateway=gateway | {"identifier_system": MRN}, edge=edge)
    with RunningSite(directory) as site:
        with Load(site) as load:
            load.wait_for(200)
            own_postgresql.crash()
            load.wait_for(503)
            assert [site.edge.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            assert "careveil_database_up 0" in site.edge.get("/metrics").text
            assert "cannot use the database postgresql://" in careveil("site", "audit", directory, exit_code=1).stderr
            own_postgresql.start()
            load.wait_for(200)
        check_answers(site, load, "the database is not available")
    careveil("site", "audit", directory)


def test_a_site_loses_nothing_when_its_disk_fills(make_node):
    directory = make_node("north", gateway={"identifier_system": MRN}, edge={})
    small_disk = [*OWN_MOUNTS, "sh", "-c", 'mkdir -p "$0" && mount -t tmpfs -o size=16m disk "$0" && exec "$@"']
    small_disk.append(directory / "edge")
    can_mount = shutil.which("unshare") and subprocess.run([*small_disk, "true"], check=False).returncode == 0
    need(can_mount, "leave to mount a tmpfs in a namespace of its own")
    with RunningSite(directory, small_disk) as site:
        ballast = Path(f"/proc/{site.process.pid}/root{directory}/edge/ballast")
        with Load(site) as load:
            load.wait_for(200)
            with pytest.raises(OSError, match="No space"):
                ballast.write_bytes(bytes(16 * 2**20))
            load.wait_for(503)
            assert "careveil_disk_free_bytes 0" in site.edge.get("/metrics").text
            ballast.unlink()
            load.wait_for(200)
        check_answers(site, load, "the disk is full")


def test_a_run_on_two_replicas_outlasts_crashes_of_postgresql(tmp_path, own_postgresql, own_redis):
    with (
        nodes_on_servers(own_postgresql, own_redis),
        Cluster(tmp_path, NAMES[:2], replicas=2, service=TappedCloud) as cluster,
    ):
        run = begin(cluster, study_with(learner={"rounds": 60}))
        for step in (3, 12):
            assert wait_until(lambda least=step: (now := step_of(cluster, run)) > least and now) < np.inf
            own_postgresql.crash()
            own_postgresql.start()

        check_outcome(cluster, run)

        assert all(process.is_alive() for process in cluster.processes.values())


def test_every_accepted_job_is_done_though_redis_and_postgresql_crash(tmp_path, own_postgresql, own_redis):
    x = patients(3)
    with (
        nodes_on_servers(own_postgresql, own_redis),
        Serving(tmp_path, in_own_process=True, jobs={"lease_seconds": 1, "workers": 2}) as serving,
    ):
        site = serving.site("north")
        name = serving.register(network())
        keys, accepted = keys_of(site, name), []

        def submit(count=4):
            for _ in range(count):
                accepted.append(json.loads(send(site, "POST", f"{keys.path}/jobs", keys.client.encrypt(x)))["id"])

        submit()
        own_redis.crash()
        submit()
        np.testing.assert_allclose(
            EncryptedModel.from_cloud(site, name).scores(x[:1]), network().scores(x[:1]), atol=1e-3
        )
        own_redis.start()
        submit()
        own_postgresql.crash()
        own_postgresql.start()
        submit()

        def has_ended(job):
            with suppress(UnavailableError):
                return json.loads(send(site, "GET", f"/api/v1/jobs/{job}?wait=5"))["state"] in ("done", "failed")

        for job in accepted:
            wait_until(lambda job=job: has_ended(job))
            scores = keys.client.decrypt(send(site, "GET", f"/api/v1/jobs/{job}/result"))
            np.testing.assert_allclose(scores, network().scores(x), atol=1e-3)
