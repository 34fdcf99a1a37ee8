from apiflask import APIBlueprint
from pydantic import BaseModel, Field

from careveil.roles import Role
from careveil.service.access import current_user, requires

blueprint = APIBlueprint("users", __name__, url_prefix="/api/v1")


class Holder(BaseModel):
    name: str
    roles: list[Role]
    expires: int = Field(description="Seconds since 1970")


@blueprint.get("/user")
@requires(*Role)
@blueprint.output(Holder)
def holder() -> Holder:
    """Whose the caller's token is."""
    user = current_user()
    return Holder(name=user.name, roles=sorted(user.roles), expires=int(user.expires))
