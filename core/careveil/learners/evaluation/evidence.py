"""Whether a run had enough patients to learn each target, time and column. It reads only totals, so it costs no budget.

A site with nobody to train on still answers, with noise, and a learner makes a model of that too.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from careveil.arrays import Floats
from careveil.federation.layout import layout_of
from careveil.federation.stages import State
from careveil.learners.stages.life_table import LifeTable
from careveil.learners.stages.moments import patients_with_each_target
from careveil.learners.stages.scaling import outputs_of
from careveil.learners.stages.unseen import unseen_values
from careveil.model import Affine, Forest, Model
from careveil.model.forest import Tree
from careveil.study import Study

MIN_PATIENTS = 10
_DEVIATIONS = 3.5
"""Noise alone goes this far above a count of nobody about once in 4,000 times."""
_HEADLINES = {"auc": 1, "accuracy": 1, "mae": -1}
"""The first of these that a target has decides, with the direction in which it is better."""


def untrained(study: Study, state: State, validation: dict[str, Any]) -> dict[str, Any]:
    """`untrained`: why, for each target whose count is too low and whose validation does not make up for that."""
    if "_known" not in state:
        return {}
    counts, noise = patients_with_each_target(state)
    least, found = MIN_PATIENTS + _DEVIATIONS * noise, {}
    for number, (name, count) in enumerate(zip(study.targets, counts.tolist(), strict=True)):
        if count >= least or (noise and name in validation and _beats_dummy(state, number, validation[name])):
            continue
        if noise:
            found[name] = (
                f"about {max(round(count), 0):,} patients had a value for it, give or take {noise:,.0f} of privacy "
                f"noise, and it takes {math.ceil(least):,}"
            )
        else:
            found[name] = f"{round(count):,} rows had a value for it, and it takes {MIN_PATIENTS}"
    return {"untrained": found} if found else {}


def withholding(model: Model, reasons: Mapping[str, str]) -> Model:
    """The model, giving no prediction for the `untrained` targets, wherever its file goes."""
    assert model.study is not None
    why = [reasons.get(name, "") for name, target in model.study.targets.items() for _ in outputs_of({name: target})]
    return replace(
        model,
        outputs=tuple(replace(it, untrained=own or it.untrained) for it, own in zip(model.outputs, why, strict=True)),
    )


def withholding_unfollowed(study: Study, state: State, model: Model) -> Model:
    """The model, giving no risk at the times where the cohort's curve is not estimable."""
    table = LifeTable(study)
    if not table.has_counted(state):
        return model
    unknown = {
        output.name
        for name, curve in table.results(state)["curves"].items()
        for output, share in zip(outputs_of({name: study.targets[name]}), curve["survival"], strict=True)
        if share is None
    }
    why = "nobody is known to have been followed that long"
    return replace(
        model, outputs=tuple(replace(it, untrained=why) if it.name in unknown else it for it in model.outputs)
    )


def ignored(study: Study, state: State) -> dict[str, Any]:
    """`ignored`: the columns that `ignoring_unseen` takes out of the model."""
    spec = study.learner.spec
    unseen = {} if spec.describes or spec.validates else _unseen(study, state)
    return {"ignored": [layout_of(study).names[column] for column in unseen]} if unseen else {}


def _unseen(study: Study, state: State) -> dict[int, float]:
    return {} if study.genome or "mean_doubt" not in state else unseen_values(study, state)


def ignoring_unseen(study: Study, state: State, model: Model) -> Model:
    """The model, unmoved by a column that nobody had or that was the same for everyone, whose weights are only noise.

    It treats every patient as having the one value that such a column had in training.
    """
    if not (unseen := _unseen(study, state)):
        return model
    steps, first = model.preprocessing, model.layers[0]
    if steps.chosen:
        # A learner that derives its own terms has made none from these columns.
        return model
    columns, values = np.array(list(unseen)), np.array(list(unseen.values()))
    filled = np.where(np.isnan(values), steps.fill[columns], values)
    marks = [steps.columns + at for at, mark in enumerate(steps.marks) if np.isnan(unseen.get(mark, 0))]
    inputs = dict(zip(columns.tolist(), filled.tolist(), strict=True)) | dict.fromkeys(marks, 1.0)
    if isinstance(first, Forest):
        first = Forest([_settled(tree, inputs, steps.box[1]) for tree in first.trees], first.bias)
    elif isinstance(first, Affine):
        weights = first.weights.copy()
        weights[:, list(inputs)] = 0
        first = Affine(weights, first.bias + first.weights[:, list(inputs)] @ np.array(list(inputs.values())))
    return replace(model, layers=(first, *model.layers[1:]))


def _settled(tree: Tree, inputs: Mapping[int, float], high: Floats) -> Tree:
    """Each split on one of the `inputs` sends every known value the way of that one."""
    threshold, missing_left = tree.threshold.copy(), tree.missing_left.copy()
    left, right = tree.left.copy(), tree.right.copy()
    for node in tree.splits[np.isin(tree.feature[tree.splits], list(inputs))]:
        value = inputs[tree.feature[node]]
        if not (missing_left[node] if math.isnan(value) else value <= threshold[node]):
            left[node], right[node], missing_left[node] = right[node], left[node], not missing_left[node]
        threshold[node] = high[tree.feature[node]]
    return Tree(tree.feature, threshold, left, right, missing_left, tree.value)


def _beats_dummy(state: State, number: int, judged: dict[str, Any]) -> bool:
    """By more than noise, on held-out patients who are themselves more than noise."""
    # The count is one entry of the sums for a number, and otherwise the sum of a histogram's.
    sums = f"_validation{number}confusion" if f"_validation{number}confusion" in state else f"_validation{number}"
    entries = state[sums].size if state[sums].ndim > 1 else 1
    if judged["patients"] < MIN_PATIENTS + _DEVIATIONS * state[f"{sums}noise"] * np.sqrt(entries):
        return False
    for figure, direction in _HEADLINES.items():
        if figure in judged["noise"] and judged["dummy"].get(figure) is not None:
            return bool((judged["model"][figure] - judged["dummy"][figure]) * direction > 2 * judged["noise"][figure])
    return False
