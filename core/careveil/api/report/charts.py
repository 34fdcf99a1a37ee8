"""The report's charts. Each way of training keeps one colour and one dash throughout."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from careveil.api.report.comparison import Comparison
from careveil.arrays import Floats
from careveil.learners.evaluation.judging import Judged, judged, judged_times
from careveil.model import Model

_LINES = {
    "pooled": {"color": "#b9c2cc", "width": 7},
    "federated": {"color": "#0b5cad", "width": 2.5},
    "private": {"color": "#c4500b", "width": 2.5, "dash": "dash"},
}
_ALONE = ("#2a8a68", "#9a5fb4", "#8a7a1e", "#3f9fc2", "#c25b8c", "#5d6670")
_POINTS = 200


def charts(comparison: Comparison, number: int) -> Iterator[Figure]:
    """For one target: how well each model tells patients apart, how true its level is, and how training went."""
    colours, times = cycle(_ALONE), judged_times(comparison.study, comparison.training)

    def judge(model: Model) -> Judged:
        return list(judged(comparison.study, model, comparison.held_out, times))[number]

    predicting = [
        (each, it) for each in comparison.trained if not np.isnan((it := judge(each.model)).predictions).any()
    ]
    trained, judgements = zip(*predicting, strict=True)
    if not len(judgements[0].known):
        return
    lines = [_LINES.get(each.way) or {"color": next(colours), "width": 1.5, "dash": "dot"} for each in trained]

    def chart(title: str, x: str, y: str, curves: list[tuple[Any, Any] | None]) -> Figure:
        figure = Figure()
        for each, line, curve in zip(trained, lines, curves, strict=True):
            if curve is not None:
                name = plain_text(each.name)
                figure.add_scatter(
                    x=np.asarray(curve[0]).tolist(), y=list(curve[1]), name=name, line=line, mode="lines"
                )
        return laid_out(figure, title, x, y)

    numeric = judgements[0].target.range is not None
    if numeric:
        yield chart("Errors", "Absolute error", "Share of rows within it", [_errors(each) for each in judgements])
    else:
        yield chart("ROC curve", "1 - specificity", "Sensitivity", [_roc(each) for each in judgements])
    calibration = chart("Calibration, by fifths", "Predicted", "Observed", [_calibration(each) for each in judgements])
    ends = np.concatenate([trace.x for trace in calibration.data])
    yield calibration.add_shape(
        type="line", x0=ends.min(), y0=ends.min(), x1=ends.max(), y1=ends.max(), line={"color": "#444", "width": 1}
    )
    figure, last = "mae" if numeric else "auc", max(each.rounds for each in comparison.trained[1:3])
    progress: list[tuple[Any, Any] | None] = []
    for each in trained:
        models = each.snapshots if each.way in ("federated", "private") else dict.fromkeys((0, last), each.model)
        scored = {at: it for at, model in models.items() if not np.isnan((it := judge(model)).predictions).any()}
        progress.append((list(scored), [it.figures()[figure] for it in scored.values()]))
    yield chart("By round", "Round", figure.upper(), progress)


def laid_out(figure: Figure, title: str, x: str, y: str) -> Figure:
    return figure.update_layout(
        template="simple_white",
        title={"text": title, "x": 0.02, "font_size": 15},
        xaxis_title=x,
        yaxis_title=y,
        height=440,
        margin={"l": 55, "r": 15, "t": 45, "b": 10},
        legend={"orientation": "h", "y": -0.2, "font_size": 11},
        font_family="system-ui, sans-serif",
    )


def plain_text(name: str) -> str:
    """Plotly reads a trace's name as markup."""
    return name.replace("&", "&amp;").replace("<", "&lt;")


def _pairs(each: Judged) -> tuple[Floats, Floats, Floats]:
    """Predictions, outcomes and weights. Several classes are pooled, each against the rest."""
    width = each.predictions.shape[1]
    outcomes = each.outcomes if width == 1 else np.eye(width)[each.outcomes.astype(int)].ravel()
    return each.predictions.ravel(), outcomes, np.repeat(each.weights, width)


def _errors(each: Judged) -> tuple[Floats, Floats]:
    shares = np.linspace(0, 0.99, _POINTS)
    return np.quantile(np.abs(each.predictions[:, 0] - each.outcomes), shares), shares


def _roc(each: Judged) -> tuple[Floats, Floats] | None:
    risks, outcomes, weights = _pairs(each)
    if outcomes.min() == outcomes.max():
        return None
    cuts = np.unique(np.quantile(risks, np.linspace(0, 1, _POINTS)))
    level = cuts.searchsorted(risks, side="right") - 1
    alarms, found = (np.bincount(level, weights * (outcomes == it), len(cuts) + 1)[::-1].cumsum() for it in (0, 1))
    return alarms / alarms[-1], found / found[-1]


def _calibration(each: Judged) -> tuple[list[float], list[float]]:
    predictions, outcomes, weights = _pairs(each)
    fifths = np.array_split(np.argsort(predictions), min(5, len(predictions)))
    predicted, observed = (
        [float(np.average(it[rows], weights=weights[rows])) for rows in fifths] for it in (predictions, outcomes)
    )
    return predicted, observed
