"""The comparison as HTML, with its script and styles inside it."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from plotly.offline import get_plotlyjs

from careveil.federation.report.charts import charts
from careveil.federation.report.comparison import Comparison

_LABELS = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "f1": "F1",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
    "correlation": "Correlation",
}


def render(comparison: Comparison) -> str:
    figures = comparison.figures
    targets = [
        {
            "title": target.label or name,
            "rows": figures[0][name]["rows"],
            "columns": {key: label for key, label in _LABELS.items() if key in figures[0][name]["model"]},
            "lines": [
                *(
                    (each.name, each.way, found[name]["model"])
                    for each, found in zip(comparison.trained, figures, strict=True)
                ),
                ("Dummy: always the average", "dummy", figures[0][name]["dummy"]),
            ],
            "charts": [chart.to_plotly_json() for chart in charts(comparison, number)],
        }
        for number, (name, target) in enumerate(comparison.study.targets.items())
    ]
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    return page.render(comparison=comparison, targets=targets, plotly=get_plotlyjs())
