"""How long an upstream has asked its client to wait."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from logitsmith.errors import LogitsmithError, UpstreamError

_LONGEST_WAIT = 3600  # seconds; for longer, the batch is better run again


def seconds_to_wait(error: LogitsmithError) -> float | None:
    """Returns the wait that an error's headers name, or None if it should not be tried again.

    >>> seconds_to_wait(UpstreamError("Slow down.", status=429, headers={"retry-after-ms": "250"}))
    0.25
    """
    if not isinstance(error, UpstreamError) or error.headers.get("x-should-retry") == "false":
        return None
    seconds = _seconds_in(error.headers.get("retry-after-ms", ""), 1000)
    if seconds is None:
        seconds = _seconds_in(error.headers.get("retry-after", ""), 1)
    return seconds if seconds is not None and 0 <= seconds <= _LONGEST_WAIT else None


def _seconds_in(header: str, per_second: int) -> float | None:
    """Reads a number, or a date."""
    with suppress(ValueError):
        return float(header) / per_second
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return None
