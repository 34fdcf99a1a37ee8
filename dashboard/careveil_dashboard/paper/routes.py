import datetime as dt

from flask import Blueprint, abort, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from careveil.clinical.sheets import Scores, Sheet
from careveil.errors import InputError
from careveil.questionnaires import Instrument, instruments
from careveil.roles import Role
from careveil_dashboard import wording
from careveil_dashboard.patients.frame import PATIENT_PATH, render_patient, timeline_of
from careveil_dashboard.questions import ask, from_form
from careveil_dashboard.sign_in.sessions import signed_in

blueprint = Blueprint("paper", __name__, url_prefix=PATIENT_PATH)


@blueprint.route("/questionnaire", methods=["GET", "POST"])
@signed_in(Role.CLINICIAN)
def questionnaire(pseudonym: str) -> ResponseReturnValue:
    """A sheet that is refused comes back as it was typed."""
    instrument = instruments().get(request.args.get("instrument", "qlq-c30")) or abort(404)
    problem = None
    if request.method == "POST":
        try:
            flash(_send(pseudonym, instrument))
            return redirect(url_for("patients.patient", pseudonym=pseudonym), 303)
        except InputError as error:
            problem = str(error)
    timeline = timeline_of(pseudonym)
    return render_patient("paper", timeline, instrument=instrument, instruments=instruments(), problem=problem)


def _send(pseudonym: str, instrument: Instrument) -> str:
    try:
        day = dt.date.fromisoformat(request.form.get("date", ""))
    except ValueError:
        raise InputError("give the day on which the patient filled it in") from None
    answers = None if "withdraw" in request.form else _answers(instrument)
    sheet = from_form(Sheet, patient=pseudonym, instrument=instrument.name, answers=answers)
    scored = len(ask(Scores, "PUT", "questionnaires", of="gateway", body=sheet).scores)
    named = f"{instrument.label} of {wording.day(day)}"
    if answers is None:
        return f"Any {named} that was typed in here is withdrawn."
    return f"The {named} is saved. Scales scored: {scored} of {len(instrument.scales)}."


def _answers(instrument: Instrument) -> dict[int, int]:
    typed = {item: text for item in instrument.items if (text := request.form.get(f"item-{item}", "").strip())}
    for item, text in typed.items():
        if not (text.isascii() and text.isdigit() and len(text) < 3):
            raise InputError(f"item {item} of {instrument.label} {instrument.allowed(item)}")
    return {item: int(text) for item, text in typed.items()}
