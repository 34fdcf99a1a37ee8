"""What the catalogue lists for a patient's issues, ranked by what the models say would go with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from sqlalchemy import Connection

from careveil.arrays import Floats
from careveil.contracts.advice import Advice, Association, Effect, Option, Scenario
from careveil.contracts.reports import Concern, Interval
from careveil.site_models import reasons
from careveil.site_models.fit import Fit
from careveil_edge.clinic.advice.decisions import decisions_about, stands
from careveil_edge.clinic.advice.record import PatientRecord
from careveil_edge.predictions.forecasting import Scored
from careveil_edge.predictions.standing import assess

_TROUBLING = (Concern.WORSE, Concern.ONGOING, Concern.EXPECTED)
_PAIRS_SUGGESTED = 3


class Adviser:
    """It asks no hosted model: what would change is judged by the models at the site."""

    def __init__(self, connection: Connection, record: PatientRecord) -> None:
        self._record, self._rules, scorer = record, record.scorer.rules, record.scorer
        basis = scorer.basis(connection)
        fits = [entry.fit for entry in basis.ensembles.for_patients]
        scored = scorer.scored(connection, basis, record.facts)
        self._scored = [(each, fit) for each, fit in zip(scored, fits, strict=False) if any(each.predictions)]
        forecasts = [each.forecasts()[record.patient] for each in scored]
        standing = assess(record.patient, record.history, forecasts, self._rules, scorer.catalogue, basis.now)
        self._concerns = {each.issue: each.concern for each in standing.findings if each.concern != Concern.DEAD}
        self._as_of, self._decisions = basis.now, decisions_about(connection, record)

    def suggestions(self) -> Advice:
        """For the issues that are a problem now, or are predicted to become one."""
        troubling = [issue for issue, concern in self._concerns.items() if concern in _TROUBLING]
        advice = self._advice(self._listed_for(troubling), troubling)
        open_pairs = [pair for pair in advice.pairs if not any(option.decision for option in pair.interventions)]
        helping = {each.interventions[0].name for each in advice.alone if (each.benefit or 0) > 0}
        advice.pairs = [pair for pair in open_pairs if helping >= {each.name for each in pair.interventions}]
        del advice.pairs[_PAIRS_SUGGESTED:]
        return advice

    def what_if(self, names: Sequence[str]) -> Advice:
        """For every issue that these address and that the patient has scores for."""
        return self._advice(list(dict.fromkeys(names)), self._concerns)

    def _listed_for(self, issues: Collection[str]) -> list[str]:
        return [name for name, each in self._rules.interventions.items() if not set(each.addresses).isdisjoint(issues)]

    def _advice(self, names: list[str], issues: Collection[str]) -> Advice:
        options = {name: self._option(name) for name in (*names, *self._listed_for(self._concerns))}
        possible = [
            name
            for name in names
            if (it := options[name]).simulated and not (it.ongoing or it.counted or it.contraindications)
        ]
        choices = [*combinations(possible, 1), *combinations(possible, 2)]
        effects: dict[tuple[str, ...], list[Effect]] = {choice: [] for choice in choices}
        for scored, fit in self._scored if choices else ():
            changes = dict(zip(choices, reasons.changes(scored.ensemble, scored.rows.x, choices), strict=True))
            for choice in choices:
                effects[choice] += self._effects(scored, fit, choice, changes, issues)

        def scenario(choice: tuple[str, ...]) -> Scenario:
            nearest = _nearest(effects.get(choice, []))
            return Scenario(
                interventions=[options[name] for name in choice],
                issues=[self._rules.issues[issue].label for issue in self._addressed(choice, issues)],
                effects=effects.get(choice, []),
                benefit=self._benefit(nearest) if nearest else None,
                borne_out_benefit=self._benefit([effect for effect in nearest if effect.borne_out]),
            )

        return Advice(
            patient=self._record.patient,
            as_of=self._as_of,
            alone=sorted(map(scenario, combinations(names, 1)), key=_rank),
            pairs=sorted(map(scenario, combinations(possible, 2)), key=_rank),
            options=[options[name] for name in self._listed_for(self._concerns)],
        )

    def _option(self, name: str) -> Option:
        latest = next((each for each in self._decisions if each.intervention == name), None)
        checks, rules = self._record.checks(name), self._record.intervention(name)
        reading = [scored for scored, _ in self._scored if reasons.features_of(scored.ensemble.study, [name])]
        return Option(
            contraindications=[each.found for each in checks if each.found and each.rules_out],
            cautions=[each.found for each in checks if each.found and not each.rules_out],
            checks=checks,
            not_checked=rules.not_checked,
            source=rules.source,
            unconfirmed=rules.unconfirmed,
            name=name,
            label=self._record.scorer.catalogue[name].label,
            ongoing=self._record.is_ongoing(name),
            simulated=bool(reading),
            counted=bool(reading) and all(reasons.is_counted(it.ensemble, it.rows.x, name) for it in reading),
            decision=latest if latest and stands(latest, self._record) else None,
        )

    def _addressed(self, choice: Sequence[str], issues: Collection[str]) -> list[str]:
        return [issue for issue in issues if any(issue in self._rules.interventions[n].addresses for n in choice)]

    def _effects(
        self,
        scored: Scored,
        fit: Fit | None,
        choice: tuple[str, ...],
        of_choices: Mapping[tuple[str, ...], Floats],
        issues: Collection[str],
    ) -> Iterator[Effect]:
        study, changes = scored.ensemble.study, of_choices[choice]
        known = {name: features[0] for name in choice if (features := reasons.features_of(study, [name]))}
        by_concept = {self._rules.issues[name].concept: name for name in self._addressed(list(known), issues)}
        for row, predictions in enumerate(scored.predictions):
            for index, now in predictions.items():
                if now.kind == "value" and now.concept in by_concept and not np.isnan(changes[row, index]):
                    limits, before = scored.ensemble.answers[index].limits, now.value or 0.0
                    value = float(np.clip(before + changes[row, index], *limits))
                    low, high = np.clip(value + scored.combined.reach[row, index] * np.array([-1, 1]), *limits).round(2)
                    seen = {name: fit.associations[index].get(it) if fit else None for name, it in known.items()}
                    parts = [(of_choices[name,][row, index], association) for name, association in seen.items()]
                    yield Effect(
                        study=study.name,
                        issue=by_concept[now.concept],
                        without=now,
                        value=round(value, 6),
                        interval=now.interval and Interval(low=low, high=high, basis=now.interval.basis),
                        benefit=round(self._rules.issues[by_concept[now.concept]].worse_by(before, value), 6),
                        association=seen[choice[0]] if len(choice) == 1 else None,
                        borne_out=_is_borne_out(changes[row, index], parts),
                    )

    def _benefit(self, effects: list[Effect]) -> float:
        catalogue, total = self._record.scorer.catalogue, 0.0
        for effect in effects:
            low, high = catalogue[self._rules.issues[effect.issue].concept].range or (0, 1)
            total += effect.benefit / (high - low)
        return round(total, 6)


def _nearest(effects: list[Effect]) -> list[Effect]:
    """For each issue, the one at the nearest horizon."""
    return list({it.issue: it for it in sorted(effects, key=lambda it: -it.without.horizon_days)}.values())


def _is_borne_out(change: float, parts: list[tuple[float, Association | None]]) -> bool:
    """`parts` has each intervention's change alone. A model's weights come with no interval, so the site's decides."""
    agreed = sum(own for own, seen in parts if seen and min(own * seen.low, own * seen.high) > 0)
    return bool(change and agreed / change > 0.5)


def _rank(scenario: Scenario) -> tuple[bool, bool, float, float, int]:
    """What no model takes into account ranks as no change, between what goes with better scores and with worse."""
    ruled_out = any(option.contraindications for option in scenario.interventions)
    settled = any(option.ongoing or option.decision for option in scenario.interventions)
    return ruled_out, settled, -scenario.borne_out_benefit, -(scenario.benefit or 0), -len(scenario.issues)
