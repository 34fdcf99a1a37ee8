"""Typing in a questionnaire that a patient filled in on paper."""
