"""What surrounds a route's guard: rate limits, and alerts about callers who were turned away."""

import logging
from collections.abc import Callable

from flask import Response, after_this_request, g, request

from careveil.errors import QuotaError, RefusedError
from careveil.service.limits import Allowance
from careveil.service.logs import route_name
from careveil.service.security_settings import RateSettings
from careveil.service.tokens import SignInError

log = logging.getLogger(__name__)

UNKNOWN = "unknown"
"""The caller of an alert about someone who has not shown who they are."""
FAILURES_BEFORE_ALERT = 30
"""In a minute, from one address. A few are usual, since tokens expire."""

Alert = Callable[[str, str, str], None]
"""Takes the caller, the kind of alert and the route."""


class Admission:
    """A caller who is let in is counted by name, so that nobody else at the same address can use up their allowance."""

    def __init__(self, rates: RateSettings, alert: Alert) -> None:
        self._proxies, self._alert = rates.proxies, alert
        self._callers, self._addresses = Allowance(rates.per_caller), Allowance(rates.per_address)
        self._failures, self._alerts = Allowance(FAILURES_BEFORE_ALERT), Allowance(1)

    def admit(self, check: Callable[[], object]) -> None:
        try:
            check()
        except SignInError:
            if self._failures.spend(self._address()):
                self._raise_alert("sign-in-failures")
            self._count()
            raise
        except RefusedError:
            self._raise_alert("role-refused")
            self._count()
            raise
        self._count()

    def _count(self) -> None:
        caller = _caller()
        allowance = self._callers if caller else self._addresses
        if seconds := allowance.spend(caller or self._address()):
            self._raise_alert("rate-exceeded")

            @after_this_request
            def say_when(response: Response) -> Response:
                response.headers["Retry-After"] = str(seconds)
                return response

            raise QuotaError(f"a caller may make {allowance.per_minute} requests a minute; try again in {seconds} s")

    def _address(self) -> str:
        # The caller wrote whatever stands before the entries of our own proxies.
        hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.remote_addr or ""]
        return hops[max(len(hops) - 1 - self._proxies, 0)].strip()[:64]

    def _raise_alert(self, kind: str) -> None:
        """At most once a minute for each kind and caller, so that a flood of requests is not a flood of writes."""
        caller = _caller() or UNKNOWN
        if not self._alerts.spend(f"{kind} {caller}"):
            route = route_name()
            log.warning("alert: %s at %s", kind, route)
            try:
                self._alert(caller, kind, route)
            except Exception:
                log.exception("the alert could not be recorded")


def _caller() -> str | None:
    """Whom the guard has recognised."""
    return g.user.name if "user" in g else f"site:{g.site}" if "site" in g else None
