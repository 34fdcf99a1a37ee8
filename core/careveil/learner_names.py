"""The learners that a study can name. They stand apart so that `careveil --help` loads no study."""

from typing import Literal

LearnerName = Literal[
    "logistic",
    "bounded-logistic",
    "ridge",
    "lasso",
    "elastic-net",
    "svm",
    "median",
    "huber",
    "trees",
    "mlp",
    "lr-mlp",
    "svm-mlp",
    "oghe",
    "fcm",
    "snn",
    "hazard",
    "kaplan-meier",
    "statistics",
]
