"""What is kept of a patient's birth, sex and death."""

from collections.abc import Iterator

from msgspec.structs import replace

from careveil.concepts import CONCEPT_SYSTEM, Code
from careveil.facts import Fact
from careveil_gateway.intake.items import Answers, Person, Statement


def demographics(person: Person) -> Iterator[tuple[str, list[Statement | Answers]]]:
    def saying(concept: str, date: str | None, value: str | None) -> tuple[str, list[Statement | Answers]]:
        return concept, [Statement((Code(CONCEPT_SYSTEM, concept),), date, value)]

    if person.born:
        yield saying("birth_year", person.born[:4], person.born[:4])
    if person.sex:
        yield saying("sex", None, person.sex)
    if person.died:
        yield saying("death", None if person.died is True else person.died, None)
    elif person.died is False:
        yield "death", []


def without_birthday(fact: Fact, born: str) -> Fact:
    """A weight at birth would give the date of birth away."""
    if born not in (fact.date, fact.recorded, fact.end):
        return fact
    return replace(fact, **{name: born[:4] for name in ("date", "recorded", "end") if getattr(fact, name) == born})
