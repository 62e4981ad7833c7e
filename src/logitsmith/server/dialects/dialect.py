"""What the routes need of a wire format."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from logitsmith.backends.backend import Job
from logitsmith.decoding.reply import Delta, Reply
from logitsmith.errors import LogitsmithError


class Dialect(Protocol):
    """One request and its response, in one wire format.

    Making one parses the body and prepares the job, on a worker thread. It raises `RequestError`
    for a body that cannot be served. The response is then written either by `whole`, or by
    `events` for each delta and finally `last_events`.
    """

    job: Job
    is_streamed: bool
    is_large: bool  # whether writing the whole response could hold up the event loop

    @property
    def replies(self) -> Mapping[int, Reply]:
        """The finished replies that have been written, for the log and the metrics."""

    def whole(self, deltas: Iterable[Delta]) -> dict[str, Any] | list[dict[str, Any]]:
        """Returns the response for all of the job's deltas."""

    def events(self, delta: Delta) -> Iterator[dict[str, Any]]:
        """Yields the data of the server-sent events for one delta. Its `type`, if any, names it."""

    def last_events(self, error: LogitsmithError | None) -> list[dict[str, Any] | bytes]:
        """Returns the data of the events that end a stream, after success or after this error."""
