"""XGBoost models, read from their JSON. XGBoost itself is not needed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from careveil.arrays import Floats
from careveil.errors import InputError
from careveil.model.chain import Bounds, Model, per_column
from careveil.model.forest import Forest, Tree
from careveil.model.outputs import Link, Output, numbered
from careveil.model.preprocessing import Preprocessing
from careveil.model.thresholds import float32_below

_MAX_SCORES = 4096
_MAX_COLUMNS = 10**6
_LINKS: dict[str, Link] = {
    "binary:logistic": "logistic",
    "reg:logistic": "logistic",
    "multi:softprob": "logistic",
    "multi:softmax": "logistic",
    "binary:hinge": "margin",
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
}


@dataclass(frozen=True)
class Booster:
    forest: Forest
    outputs: list[Output]
    columns: int
    names: list[str]


def load(path: str | Path, bounds: Bounds, names: Sequence[str] = ()) -> Model:
    booster = read(path)
    steps = Preprocessing(*per_column(bounds, booster.columns), names=names or booster.names)
    return Model(steps, (booster.forest,), numbered(booster.outputs), None, {"imported": "XGBoost"})


def read(source: Any) -> Booster:
    """From a path, a `Booster` or one of XGBoost's scikit-learn estimators.

    An estimator that stopped early, and the file that it saves, predict from their best round, as the estimator does.
    """
    if isinstance(source, str | Path):
        try:
            return _read(json.loads(Path(source).read_bytes())["learner"], to_best=True)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        except (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError, RecursionError):
            raise InputError(
                f'{source} is not an XGBoost model in JSON; save one with save_model("model.json")'
            ) from None
    wrapped = hasattr(source, "get_booster")
    if wrapped and not np.isnan(source.missing):
        raise InputError("an XGBoost model must take NaN as the missing value; leave out `missing`")
    return _read(json.loads((source.get_booster() if wrapped else source).save_raw("json"))["learner"], to_best=wrapped)


def _read(learner: dict[str, Any], *, to_best: bool) -> Booster:
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in _LINKS:
        raise InputError(
            f"XGBoost's objective {objective} has a link that models do not have; use one of {', '.join(_LINKS)}"
        )
    if booster["name"] == "gblinear":
        raise InputError("XGBoost's gblinear booster has no trees; use a scikit-learn linear model")
    settings, model = learner["learner_model_param"], booster.get("gbtree", booster)["model"]
    classes = int(settings["num_class"])
    width = max(classes, int(settings.get("num_target", 1)))
    if not 0 < width <= _MAX_SCORES:
        raise InputError(f"a model has 1 to {_MAX_SCORES} scores, and this one has {width}")
    if not 0 < (columns := int(settings["num_feature"])) <= _MAX_COLUMNS:
        raise InputError(f"a model has 1 to {_MAX_COLUMNS:,} columns, and this one has {columns:,}")
    count = len(model["trees"])
    if to_best and "best_iteration" in learner["attributes"]:
        count = model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    # The DART booster weighs its trees.
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * count
    bias = np.broadcast_to(np.array(json.loads(settings["base_score"]), np.float32), width).astype(np.float64)
    if objective.endswith(":logistic"):
        bias = special.logit(bias)
    # A softmax over two scores is the logistic function of their difference.
    mix = np.array([[-1.0], [1.0]]) if classes == 2 else np.eye(width)
    members = zip(model["trees"][:count], model["tree_info"], weights, strict=False)
    forest = Forest([_tree(nodes, score, weight * mix) for nodes, score, weight in members], bias @ mix)
    output = Output("prediction", _LINKS[objective], tuple(range(classes)))
    return Booster(forest, [output] * (1 if classes else width), columns, list(learner.get("feature_names", [])))


def _tree(nodes: dict[str, Any], score: int, mix: Floats) -> Tree:
    if any(nodes.get("split_type", ())):
        raise InputError("XGBoost's categorical splits cannot be imported; one-hot encode the categories")
    left, right = np.array(nodes["left_children"]), np.array(nodes["right_children"])
    conditions = np.array(nodes["split_conditions"], np.float32).astype(np.float64)
    if int(nodes["tree_param"].get("size_leaf_vector", 1)) > 1:
        # Here a leaf's right child is its row among the leaves' vectors.
        value = np.reshape(nodes["leaf_weights"], (-1, len(mix)))[np.where(left < 0, right, 0)] @ mix
    else:
        value = np.outer(conditions, mix[score])
    right = np.where(left < 0, -1, right)
    return Tree(nodes["split_indices"], float32_below(conditions), left, right, nodes["default_left"], value)
