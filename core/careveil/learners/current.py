"""Whether a run can start from its study's current model."""

from careveil.federation.layout import layout_of
from careveil.model import Model
from careveil.study import Study


def same_variables(study: Study, current: Model) -> bool:
    """The model takes this study's columns and predicts its targets."""
    same_columns = current.preprocessing.names == layout_of(study).names
    return same_columns and current.study is not None and current.study.targets == study.targets
