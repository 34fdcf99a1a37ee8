"""How many records the gateway has received and rejected, by every way together, and the newest rejects."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection, delete, func, insert, select

from careveil.contracts import oversight
from careveil.service.database import upsert
from careveil_gateway.items import Rejection
from careveil_gateway.schema import intake_totals, rejects

MAX_KEPT = 10_000


def keep_rejects(connection: Connection, sender: str, found: Sequence[Rejection]) -> None:
    about = {"time": time.time(), "sender": sender}
    connection.execute(insert(rejects), [about | {"position": it.position, "reason": it.reason} for it in found])
    newest = select(func.max(rejects.c.number)).scalar_subquery()
    connection.execute(delete(rejects).where(rejects.c.number <= newest - MAX_KEPT))


def page(connection: Connection, offset: int) -> oversight.Rejects:
    rows = connection.execute(select(rejects).order_by(rejects.c.number.desc()).offset(offset).limit(oversight.PAGE))
    listed = [oversight.Reject(**{**row, "time": datetime.fromtimestamp(row["time"], UTC)}) for row in rows.mappings()]
    return oversight.Rejects(total=connection.scalars(select(func.count()).select_from(rejects)).one(), rejects=listed)


Outcome = Literal["received", "rejected"]


def count_records(connection: Connection, outcome: Outcome, records: int) -> None:
    added = upsert(connection, intake_totals).values(outcome=outcome, records=records)
    more = {"records": intake_totals.c.records + records}
    connection.execute(added.on_conflict_do_update(index_elements=["outcome"], set_=more))
