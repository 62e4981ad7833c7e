"""A wire format as a whole, and the routes that it consists of."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, NamedTuple

from starlette.responses import Response
from starlette.routing import compile_path

from logitsmith.server.http.conventions import Conventions
from logitsmith.server.responder import Responder


class Bodies(NamedTuple):
    """What the OpenAPI document says of one route's bodies.

    Attributes:
        reply: The JSON Schema of the whole reply.
        request: That of the request's body, if it has one.
        example: A body that works with any model.
    """

    reply: dict[str, Any]
    request: dict[str, Any] | None = None
    example: dict[str, Any] | None = None


class Endpoint(NamedTuple):
    """One route. One that takes GET takes HEAD too.

    Attributes:
        method: That it takes.
        path: In Starlette's syntax, so it may have parameters such as `{name:path}`.
        handler: Answers a request. Its name and its docstring are shown at `/docs`.
        bodies: Returns its schemas, if it answers with JSON. Only `/openapi.json` asks for them.
        is_listed: Whether the OpenAPI document has it.
    """

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[[Responder], Awaitable[Response]]
    bodies: Callable[[], Bodies] | None = None
    is_listed: bool = True


class Dialect(NamedTuple):
    """A wire format. The server speaks each one that is in `dialects.DIALECTS`.

    Attributes:
        title: How it goes on from "this server speaks".
        endpoints: Its routes.
        conventions: How those take the key, frame their streams and report errors.
        prefixes: An unknown path that begins with one of these is refused in this dialect.
        advice: Says what to do about such a path, if it knows. It is given the path, and a function
            that tells whether another path is one of the server's.
    """

    title: str
    endpoints: Sequence[Endpoint]
    conventions: Conventions
    prefixes: tuple[str, ...] = ()
    advice: Callable[[str, Callable[[str], bool]], str | None] | None = None


class PathIndex:
    """Finds the dialect that a path belongs to."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self._default = dialects[0]
        self._by_path = {
            endpoint.path: dialect for dialect in dialects for endpoint in dialect.endpoints
        }
        self._by_pattern = {
            compile_path(path)[0]: dialect for path, dialect in self._by_path.items() if "{" in path
        }
        self._by_prefix = {prefix: dialect for dialect in dialects for prefix in dialect.prefixes}
        self.paths = frozenset(self._by_path)

    def is_route(self, path: str) -> bool:
        return self._serving(path) is not None

    def dialect_of(self, path: str) -> Dialect:
        """Returns the one that has the route, or else its longest prefix, or else the first."""
        if dialect := self._serving(path):
            return dialect
        prefixes = [prefix for prefix in self._by_prefix if path.startswith(prefix)]
        return self._by_prefix[max(prefixes, key=len)] if prefixes else self._default

    def conventions_of(self, path: str) -> Conventions:
        return self.dialect_of(path).conventions

    def _serving(self, path: str) -> Dialect | None:
        if path in self._by_path:
            return self._by_path[path]
        for pattern, dialect in self._by_pattern.items():
            if pattern.match(path):
                return dialect
        return None
