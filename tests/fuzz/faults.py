"""Seeing the exception behind a service's HTTP 500."""

from unittest.mock import patch

from careveil.service import base
from careveil.service.failures import describe


def raising_faults():
    """While this lasts, a service raises what it would have answered with a 500."""

    def describe_or_raise(error):
        if (failure := describe(error)).status == 500:
            raise error
        return failure

    return patch.object(base, "describe", describe_or_raise)
