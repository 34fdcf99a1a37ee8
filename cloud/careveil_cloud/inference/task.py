"""A batch of encrypted patients, as a job."""

from sqlalchemy import Connection

from careveil_cloud.hosting import quotas
from careveil_cloud.inference import evaluation, key_sets
from careveil_cloud.jobs.queue import Job
from careveil_cloud.service import Cloud


def run(cloud: Cloud, job: Job, payload: bytes) -> bytes:
    with cloud.database.read() as connection:
        # A job that was accepted is answered by the version that it was sent to.
        keys = key_sets.find(connection, str(job.site), job.arguments["keys"], current_only=False)
    reply = evaluation.evaluate(cloud, keys, payload).reply
    assert reply is not None
    return reply


def undo(connection: Connection, job: Job) -> None:
    if job.arguments["charged"]:
        quotas.refund(connection, job.arguments["model"], str(job.site), job.arguments["charged"])
