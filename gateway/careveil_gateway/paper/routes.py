import datetime as dt

from apiflask import APIBlueprint

from careveil.clinical.sheets import Scores, Sheet
from careveil.errors import InputError, NotFoundError
from careveil.questionnaires import find_instrument
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil_gateway.identity.keys import assigned_id
from careveil_gateway.intake.assembly import Part
from careveil_gateway.intake.items import Answers, Entry, Subject
from careveil_gateway.intake.pipeline import store
from careveil_gateway.service import Gateway

blueprint = APIBlueprint("paper", __name__, url_prefix="/api/v1")


@blueprint.put("/questionnaires")
@requires(Role.CLINICIAN)
@blueprint.input(Sheet)
@blueprint.output(Scores)
def enter(json_data: Sheet) -> Scores:
    """Score a sheet and keep its scales. It replaces one typed in before for that patient, instrument and day."""
    gateway, user, sheet = Gateway.current(), current_user().name, json_data
    instrument, source = find_instrument(sheet.instrument), gateway.source(None)
    if sheet.date > dt.datetime.now(dt.UTC).astimezone(gateway.node.time_zone).date():
        raise InputError("the date of a questionnaire cannot be in the future")
    scores = instrument.score(sheet.answers or {})
    if sheet.answers is not None and not scores:
        raise InputError(f"too few items of {instrument.label} are answered to score any of its scales")
    subject = Subject(references=(f"Patient/{assigned_id(sheet.patient)}",))
    with gateway.database.read() as connection:
        register = gateway.register(connection)
        if register.find(connection, register.handles(subject)) is None:
            raise NotFoundError("the gateway does not know this patient")
    items: dict[str, float | str] = {f"item-{number}": answer for number, answer in (sheet.answers or {}).items()}
    answers = Answers((instrument.name,), source.day(sheet.date.isoformat(), "the date"), items)
    key = f"paper/{sheet.patient}/{instrument.name}/{sheet.date}"
    entry = Entry("the sheet", key, subject, [answers], counts=sheet.answers is not None)
    store(gateway, user, [Part([entry], source)], atomic=True)
    return Scores(scores=scores)
