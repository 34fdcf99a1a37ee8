"""What Prometheus reads of the gateway's intake and its sources."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import Metric
from sqlalchemy import Connection, func, select

from careveil.service.monitoring import gauge, totals
from careveil_gateway.intake.tally import Outcome
from careveil_gateway.pull.watching import states_of_sources
from careveil_gateway.schema import intake_totals, waiting
from careveil_gateway.service import Gateway


def measure(gateway: Gateway, connection: Connection) -> Iterator[Metric]:
    counts = dict.fromkeys(get_args(Outcome), 0) | dict(connection.execute(select(intake_totals)).all())
    yield totals("careveil_intake_records", "Records in stored batches, and records rejected", "outcome", counts)
    held = connection.scalar(select(func.count(waiting.c.key.distinct())))
    yield gauge("careveil_intake_waiting", "Records whose patient has not arrived", held)
    states = states_of_sources(gateway, connection)
    silent, failing = sum(bool(it.silent_since) for it in states), sum(bool(it.pull and it.pull.fault) for it in states)
    yield gauge("careveil_sources_silent", "Sources that have given nothing for longer than they should", silent)
    yield gauge("careveil_pulls_failing", "Sources whose last pull failed", failing)
