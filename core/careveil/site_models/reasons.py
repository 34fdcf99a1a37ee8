"""Why a prediction is what it is, and how it changes when a row says that an intervention has begun."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from careveil.arrays import Floats
from careveil.contracts.advice import Explanation, Opinion, Reason
from careveil.contracts.reports import Prediction
from careveil.explanations import shapley, surrogates
from careveil.features.inputs import feature_numbers
from careveil.model import Model
from careveil.site_models.ensemble import Asked, Ensemble, Member
from careveil.site_models.local.model import LocalModel
from careveil.study import Study


class Reasons:
    """Against the average patient at the same horizon. No query is spent: a hosted model's surrogate stands in."""

    def __init__(self, ensemble: Ensemble, row: Floats, asked: Asked) -> None:
        self._ensemble, self._row, self._players = ensemble, row, feature_numbers(ensemble.inputs)
        self._reference = np.where([bool(each.horizons) for each in ensemble.inputs], row, ensemble.population.mean)
        self._completed = ensemble.population.complete(row[None])[0]
        ((_, self._blend, self._said),) = ensemble.blended(ensemble.said(row[None], asked))
        self._members = [next(each for each in ensemble.members if each.id == name) for name in self._blend.members]

    def explain(self, answer: int, prediction: Prediction) -> Explanation:
        mixture, answers = self._blend.mixture, self._ensemble.answers
        effects, opinions = np.zeros((self._players.max() + 2, 1)), []
        for place, member in enumerate(self._members):
            if not np.isnan(value := self._said[place, 0, answer]):
                weight, shares = mixture.weights[place, answer], self._shares(member, answer)
                rest = value - self._typical[place, 0, answer] - shares.values.sum() if member.model is None else 0
                effects[:, 0] += weight * np.append(shares.values, rest)
                dropout = self._ensemble.dropouts.get(member.id)
                opinions.append(
                    Opinion(
                        model=member.id,
                        source=member.source,
                        weight=weight,
                        value=value,
                        method="surrogate" if member.model is None else "exact" if shares.is_exact else "sampled",
                        dropout_sd=dropout.deviations(self._row[None])[0, answer] if dropout else None,
                    )
                )
        value, typical = (mixture.values(answers, said)[0, answer] for said in (self._said, self._typical))
        *by_feature, unexplained = shapley.stretched(effects, np.array([value - typical]))[:, 0].tolist()
        return Explanation(
            study=self._ensemble.study.name,
            prediction=prediction,
            typical=typical,
            reasons=sorted(self._in_words(by_feature), key=lambda reason: -abs(reason.effect)),
            unexplained=round(unexplained, 12),
            opinions=opinions,
        )

    @cached_property
    def _typical(self) -> Floats:
        """Members x 1 x answers. A hosted model that has no surrogate yet is taken to be like the others."""
        said = self._ensemble.said(self._reference[None], {})
        for member in self._members:
            if member.model is None and member.surrogates:
                said[member.id] = surrogates.values(member.surrogates, self._reference[None])
        typical = np.array([said[member.id] for member in self._members])
        others = np.ma.masked_invalid(typical).mean(axis=0)
        return np.where(np.isnan(typical), np.where(np.ma.getmaskarray(others), self._said, others.data), typical)

    @cached_property
    def _of_all_answers(self) -> dict[str, shapley.Shares]:
        found = {}
        for member in self._members:
            if isinstance(member.model, Model):
                found[member.id] = shapley.of_model(member.model, self._row, self._reference, self._players)
            elif member.model is None and member.surrogates:
                imitated = partial(surrogates.values, member.surrogates)
                found[member.id] = shapley.of_function(imitated, self._completed, self._reference, self._players)
        return found

    def _shares(self, member: Member, answer: int) -> shapley.Shares:
        if isinstance(member.model, LocalModel):
            return member.model.shares(answer, self._row, self._reference, self._players)
        if shares := self._of_all_answers.get(member.id):
            return shapley.Shares(shares.values[:, [answer]], shares.is_exact)
        return shapley.Shares(np.zeros((self._players.max() + 1, 1)), is_exact=False)

    def _in_words(self, effects: list[float]) -> Iterator[Reason]:
        for number, (name, feature) in enumerate(self._ensemble.study.features.items()):
            own = np.flatnonzero(self._players == number)
            first, shown = self._ensemble.inputs[own[0]], self._completed[own]
            value: float | str = round(float(shown[0]), 2)
            if feature.categories:
                value = str(feature.categories[shown.argmax() if len(own) > 1 else int(shown[0] > 0.5)])
            elif first.is_switch:
                value = "yes" if shown[0] else "no"
            if not first.horizons:
                yield Reason(
                    feature=name,
                    label=first.label,
                    value=value,
                    unit=first.unit,
                    typical=None if first.is_switch else round(float(self._reference[own[0]]), 2),
                    imputed=bool(np.isnan(self._row[own[0]])),
                    effect=effects[number],
                )


def features_of(study: Study, concepts: Collection[str]) -> list[str]:
    """The features that one more fact of any of these concepts, dated today, would raise."""
    return [
        name
        for name, feature in study.features.items()
        if feature.concept in concepts and feature.summary in ("ever", "begun", "current", "count")
    ]


def is_counted(ensemble: Ensemble, x: Floats, concept: str) -> bool:
    """Whether these rows have the concept already, so that one more fact of it would raise nothing."""
    own = np.isin([each.feature for each in ensemble.inputs], features_of(ensemble.study, [concept]))
    return bool((x >= ensemble.population.high)[:, own].all())


def changes(ensemble: Ensemble, x: Floats, choices: Sequence[Collection[str]]) -> Floats:
    """Choices x rows x answers: each prediction with that choice of concepts, less the prediction without."""
    high, inputs = ensemble.population.high, ensemble.inputs
    raised = np.array(
        [np.isin([each.feature for each in inputs], features_of(ensemble.study, c)) for c in ((), *choices)]
    )
    rows = np.minimum(x + raised[:, None, :], high).reshape(-1, len(inputs))
    values = ensemble.predict(rows).values.reshape(len(raised), len(x), -1)
    return np.asarray(values[1:] - values[0])
