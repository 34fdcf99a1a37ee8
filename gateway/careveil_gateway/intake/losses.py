"""Telling a sender which of its valid records gave less than it may expect."""

from careveil.concepts import Catalogue
from careveil.facts import Fact
from careveil_gateway.intake.items import Answers, Entry
from careveil_gateway.intake.report import Report

UNMAPPED = "a code in it leads to no concept, and was not kept; `careveil site import --dry-run` drafts the mapping"
UNSCORED = "no scale was scored: too few items are answered, or the questionnaire or its items are not mapped"
EMPTY = "it has no result to keep"
UNDATED = "it has no date, so no prediction can use it"
AHEAD = "it is dated in the future, so no prediction uses it yet"


def warn_of_losses(entry: Entry, facts: list[Fact], is_unmapped: bool, catalogue: Catalogue, report: Report) -> None:
    if is_unmapped:
        report.warn(entry.position, UNMAPPED)
    elif not facts:
        report.warn(entry.position, UNSCORED if any(isinstance(it, Answers) for it in entry.statements) else EMPTY)
    if not facts:
        return
    if (day := facts[0].date) is None:
        if catalogue[facts[0].concept].kind != "demographic":
            report.warn(entry.position, UNDATED)
    elif day > report.tomorrow:
        report.warn(entry.position, AHEAD)
