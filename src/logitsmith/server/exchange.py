"""What the server needs of a route that generates text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from logitsmith.api.replies import Delta, Reply
from logitsmith.backends.backend import Request
from logitsmith.errors import LogitsmithError
from logitsmith.server.reader import Json, Reader


class Exchange(ABC):
    """One request for generated text and its response, in one route's format.

    A subclass is made from a `Reader` and a body, on a worker thread, and raises `RequestError` for
    a body that cannot be served. The response is then written either by `whole`, or by `events` for
    each delta and finally `last_events`.

    Attributes:
        job: The backend's work on the request, which has not been started yet.
        is_streamed: Whether the client asked for a stream.
        is_large: Whether writing the whole response could hold up the event loop.
        replies: The finished ones that have been written, by choice, for the log and the metrics.
    """

    def __init__(self, reader: Reader, request: Request) -> None:
        self.job = reader.generate(request)
        self.is_streamed = request.stream
        self.is_large = request.options.alternatives is not None
        self.replies: dict[int, Reply] = {}
        self._model = self.job.model or reader.backend.name

    @abstractmethod
    def whole(self, deltas: Iterable[Delta]) -> Json | list[Json]:
        """Returns the response for all of the job's deltas."""

    @abstractmethod
    def events(self, delta: Delta) -> Iterator[Json]:
        """Yields the data of a stream's events for one delta. The dialect frames them."""

    @abstractmethod
    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        """Returns the data of the events that end a stream, after success or after this error."""

    def text_event(self, delta: Delta) -> Json | None:
        """Returns the one event for a delta with only text, if all further ones will be alike.

        Those of its choice and part are then made from its bytes, and `events` does not see them.
        """
        return None

    def response_id(self) -> str | None:
        """Returns what the client is told that the response is called, if its format has that."""
        return None

    def keep_alive_events(self) -> list[Json]:
        """Returns what a silent stream sends, if its clients would not notice a comment."""
        return []
