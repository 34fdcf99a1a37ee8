"""Telling someone who is not looking that a red flag waits, again and again until it is dealt with.

A notice is the same for every patient. It names the site and links to the list, which needs a sign-in. It is
not audited, since the entry before would name the patient.
"""

import logging
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

import httpx
from sqlalchemy import Connection, func, select

from careveil.contracts.oversight import Notices
from careveil.errors import UnavailableError
from careveil.service.tls import authorities
from careveil_edge import job_queue
from careveil_edge.job_queue import JobKind
from careveil_edge.schema import alerts, jobs
from careveil_edge.service import Edge
from careveil_edge.settings import MailSettings

log = logging.getLogger(__name__)


_CHANNELS = {JobKind.EMAIL: "e-mail", JobKind.WEBHOOK: "webhook"}
_PATIENCE_SECONDS = 10
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def request(connection: Connection) -> None:
    for kind in _CHANNELS:
        job_queue.request(connection, kind, priority=job_queue.Priority.URGENT)


def oldest_open(connection: Connection) -> float | None:
    """When the red flag that has waited longest was opened, in seconds since the epoch."""
    waiting = alerts.c.kind == "red-flag", alerts.c.closed.is_(None)
    opened: float | None = connection.scalar(select(func.min(alerts.c.opened)).where(*waiting))
    return opened


def failing(connection: Connection) -> list[str]:
    """The channels whose latest notice has had to be tried again."""
    tried = select(jobs.c.kind).where(jobs.c.kind.in_(_CHANNELS), jobs.c.attempts > 1).order_by(jobs.c.kind)
    return [_CHANNELS[kind] for kind in connection.scalars(tried)]


def state(edge: Edge, connection: Connection | None) -> Notices:
    """Without a connection, from the settings alone."""
    settings = edge.settings.red_flags
    channels = [
        _CHANNELS[kind]
        for kind, address in ((JobKind.EMAIL, settings.email), (JobKind.WEBHOOK, settings.webhook))
        if address
    ]
    return Notices(channels=channels, failing=failing(connection) if connection else [])


def send(edge: Edge, kind: JobKind) -> float | None:
    """Send one notice if a red flag is open. Returns the seconds until the next."""
    settings = edge.settings.red_flags
    with edge.database.read() as connection:
        if oldest_open(connection) is None:
            return None
    link = f"{edge.neighbour_url('dashboard')}/?show=red-flag" if settings.email or settings.webhook else ""
    text = f"A red flag is waiting in Careveil at {edge.node_name}. Sign in to see whom to contact: {link}"
    if kind == JobKind.EMAIL and settings.email:
        _mail(edge, settings.email, text)
    elif kind == JobKind.WEBHOOK and settings.webhook:
        _post(edge, settings.webhook, {"event": "red-flag", "site": edge.node_name, "link": link, "text": text})
    else:
        return None
    return settings.repeat_minutes * 60


def trusted(edge: Edge) -> ssl.SSLContext:
    ca_file = edge.settings.red_flags.ca_file
    return authorities(ca_file and edge.directory / ca_file)


def _mail(edge: Edge, mail: MailSettings, text: str) -> None:
    message = EmailMessage()
    message["Subject"] = f"Careveil at {edge.node_name}: a red flag is waiting"
    message["From"], message["To"] = mail.sender, ", ".join(mail.to)
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=mail.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(f"{text}\n\nThis message is repeated until a clinician has recorded the contact.\n")
    host, port = mail.host, mail.port or _PORTS[mail.security]
    try:
        with (
            smtplib.SMTP_SSL(host, port, timeout=_PATIENCE_SECONDS, context=trusted(edge))
            if mail.security == "tls"
            else smtplib.SMTP(host, port, timeout=_PATIENCE_SECONDS)
        ) as server:
            if mail.security == "starttls":
                server.starttls(context=trusted(edge))
            if mail.user and mail.password:
                server.login(mail.user, mail.password)
            refused = server.send_message(message)
    except OSError as error:
        raise UnavailableError(f"the mail server {host}:{port} did not take a red flag's notice: {error}") from None
    if refused:
        log.warning("the mail server refused a red flag's notice for %s", ", ".join(refused))


def _post(edge: Edge, url: str, body: dict[str, str]) -> None:
    """The address is often the secret that lets a caller post, so no error quotes it."""
    proxy = edge.settings.red_flags.proxy
    try:
        answer = httpx.post(
            url, json=body, timeout=_PATIENCE_SECONDS, verify=trusted(edge), proxy=proxy, trust_env=False
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"the webhook did not take a red flag's notice: {type(error).__name__}") from None
    if not answer.is_success:
        raise UnavailableError(f"the webhook answered a red flag's notice with status {answer.status_code}")
