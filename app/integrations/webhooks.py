"""Send one event in the Standard Webhooks format."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from standardwebhooks import Webhook

from app.config.receiver import Receiver
from bop_audit.version import __version__


@dataclass(frozen=True)
class Answer:
    http_status: int | None
    error: str | None
    retry_after: float = 0  # seconds

    @property
    def is_gone(self) -> bool:
        return self.http_status == httpx.codes.GONE


def send(receiver: Receiver, event_id: str, payload: str, timeout: float) -> Answer:
    now = datetime.now(UTC)
    secrets = filter(None, [receiver.secret, receiver.previous_secret])
    signatures = [Webhook(each.get_secret_value()).sign(event_id, now, payload) for each in secrets]
    headers = {
        "content-type": "application/json",
        "user-agent": f"bop-audit/{__version__}",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
    try:
        response = asyncio.run(_post(str(receiver.url), headers, payload, timeout))
    except TimeoutError:
        return Answer(None, f"The receiver did not answer within {timeout:g} s.")
    except httpx.HTTPError as error:
        # The error's text may hold the address, and an address may hold a token.
        return Answer(None, f"The receiver could not be reached ({type(error).__name__}).")
    status = response.status_code
    if httpx.codes.is_success(status):
        return Answer(status, None)
    if status == httpx.codes.GONE:
        return Answer(status, "The receiver answered 410, so it wants no more tries.")
    redirected = " Redirects are not followed." if httpx.codes.is_redirect(status) else ""
    error_text = f"The receiver answered {status}, not 2xx.{redirected}"
    return Answer(status, error_text, _seconds_in(response.headers.get("retry-after", "")))


def _seconds_in(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else counts as no header."""
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


async def _post(url: str, headers: dict[str, str], payload: str, timeout: float) -> httpx.Response:
    # httpx's timeout applies to each read, so a receiver that answers byte by byte would never
    # reach it. asyncio's timeout covers the whole call.
    async with (
        asyncio.timeout(timeout),
        httpx.AsyncClient(timeout=None, follow_redirects=False) as client,
        client.stream("POST", url, headers=headers, content=payload) as response,
    ):
        return response
