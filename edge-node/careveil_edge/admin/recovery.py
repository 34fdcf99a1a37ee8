"""What the gateway asks of the edge node after a restore, and in a check."""

from typing import Annotated

from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from careveil.contracts.sign_ins import PastWithdrawal
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil_edge.cloud_client import hold
from careveil_edge.records.patients import patients_held
from careveil_edge.service import Edge

blueprint = APIBlueprint("operation", __name__, url_prefix="/api/v1/recovery")

Pseudonym = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class HoldState(BaseModel):
    hold: hold.RestoreHold | None


class HoldLifting(BaseModel):
    replayed: bool = Field(description="False if the admin has declared that no wish is left to make again")


class HoldLifted(BaseModel):
    was_held: bool


class PatientsAsked(BaseModel):
    among: list[Pseudonym] | None = Field(default=None, description="Left out: everyone")


class PatientsHeld(BaseModel):
    patients: dict[str, list[str]] = Field(description="Each present pseudonym, with those that were merged into it")


@blueprint.get("/hold")
@requires(Role.GATEWAY)
@blueprint.output(HoldState)
def hold_state() -> HoldState:
    """The restore after which the site releases nothing, if there is one."""
    with Edge.current().database.read() as connection:
        return HoldState(hold=hold.current(connection))


@blueprint.post("/hold/lifting")
@requires(Role.GATEWAY)
@blueprint.input(HoldLifting)
@blueprint.output(HoldLifted)
def lift_hold(json_data: HoldLifting) -> HoldLifted:
    """Let the site release again, since patients' wishes since the backup have been made again."""
    edge = Edge.current()
    with edge.database.write() as connection:
        action = "restore.replayed" if json_data.replayed else "restore.none-declared"
        edge.audit.record(connection, current_user().name, action)
        return HoldLifted(was_held=hold.lift(connection))


@blueprint.post("/withdrawals")
@requires(Role.GATEWAY)
@blueprint.input(PastWithdrawal)
@blueprint.output(PastWithdrawal)
def withdraw_again(json_data: PastWithdrawal) -> PastWithdrawal:
    """Make again a withdrawal of tokens that a restore has undone."""
    edge = Edge.current()
    with edge.database.write() as connection:
        edge.token_register.withdraw_again(connection, current_user().name, json_data)
    return json_data


@blueprint.post("/patients")
@requires(Role.GATEWAY)
@blueprint.input(PatientsAsked)
@blueprint.output(PatientsHeld)
def held(json_data: PatientsAsked) -> PatientsHeld:
    """The pseudonyms about which the edge node holds data."""
    with Edge.current().database.read() as connection:
        return PatientsHeld(patients=patients_held(connection, json_data.among))
