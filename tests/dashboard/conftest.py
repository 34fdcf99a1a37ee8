from contextlib import closing

import httpx
import pytest

from tests.dashboard.hospital import Hospital, submit


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """Thirty synthetic patients. The first has a red flag, and the second has died."""
    with closing(Hospital(tmp_path_factory.mktemp("hospital"))) as hospital:
        hospital.serve("gateway", "edge", "dashboard")
        hospital.install_model()
        hospital.cohort = hospital.admit(30)
        hospital.flagged, hospital.dead, hospital.usual = hospital.cohort[:3]
        hospital.clinic.tell(hospital.pseudonym(hospital.flagged), "phq_9.self_harm", 1.0, ago=3)
        hospital.clinic.tell(hospital.pseudonym(hospital.dead), "death")
        hospital.clinic.work()
        yield hospital


@pytest.fixture
def new_hospital(tmp_path):
    """One with no patients, whose services the test starts."""
    with closing(Hospital(tmp_path)) as hospital:
        yield hospital


@pytest.fixture
def visit():
    """Makes a client of a hospital's dashboard, signed in unless the token is empty."""
    clients = []

    def make(hospital, token=None):
        clients.append(
            client := httpx.Client(base_url=hospital.url, follow_redirects=True, trust_env=False, timeout=60)
        )
        if token != "":
            submit(client, "/sign-in", token=token or hospital.token())
        return client

    yield make
    for client in clients:
        client.close()
