"""A study is data: one file names the cohort, the features, the targets, the learner and the privacy budget."""

from careveil.study.schema import Cohort, Feature, Study, Target
from careveil.study.training import Learner, Privacy

__all__ = ["Cohort", "Feature", "Learner", "Privacy", "Study", "Target"]
