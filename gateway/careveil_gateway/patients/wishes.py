"""Which of a patient's consents holds. The gateway decides, so that their times never reach the edge node."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from careveil.facts import Consent
from careveil_gateway.identity.keys import Keys
from careveil_gateway.identity.register import pseudonyms_of_one
from careveil_gateway.intake.sources import now
from careveil_gateway.patients.tables import wishes
from careveil_gateway.rows import delete_rows, rows_with, write_rows


class Wish(NamedTuple):
    """Sorts the later last, and in a tie the objection."""

    given: str
    objects: bool
    arrived: str


_WISH = msgspec.msgpack.Decoder(Wish)


def standing(connection: Connection, keys: Keys, pseudonyms: list[str]) -> Wish | None:
    """An objection under any of a patient's merged pseudonyms stands until they are asked again."""
    held = [keys.open(it.wish, it.patient, _WISH) for it in rows_with(connection, wishes.c.patient, pseudonyms)]
    if not held:
        return None
    return Wish(max(it.given for it in held), any(it.objects for it in held), max(it.arrived for it in held))


def weigh(connection: Connection, keys: Keys, consents: Iterable[Consent]) -> list[Consent]:
    """Keep each consent that is its patient's latest, and return those with the time of their arrival as version."""
    holding: dict[str, Consent] = {}
    for consent in consents:
        patient, *retired = pseudonyms = pseudonyms_of_one(connection, consent.patient)
        wish, held = Wish(consent.version, not consent.training, now()), standing(connection, keys, pseudonyms)
        if held and wish[:2] < held[:2]:
            continue
        if held:
            # The same wish again changes nothing, and a new one wins even if the clock has been set back.
            wish = held if wish[:2] == held[:2] else wish._replace(arrived=max(wish.arrived, f"{held.arrived} "))
        delete_rows(connection, wishes.c.patient, retired)
        write_rows(connection, wishes, [(patient, keys.seal(wish, patient))])
        holding[patient] = Consent(patient, consent.training, wish.arrived)
    return list(holding.values())
