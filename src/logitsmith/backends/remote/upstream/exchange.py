"""What is asked of an upstream and what comes back, in no server's own format."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from logitsmith.api.parts import Part
from logitsmith.api.replies import ToolCall
from logitsmith.backends.remote.upstream.extras import ExtraFields

# The likeliest tokens at a position, as the upstream spelt them. Few are ever read, so they stay
# as they came: a list of objects, or in the older format an object from text to logprob.
TopLogprobs = Sequence[Mapping[str, Any]] | Mapping[str, float]


class PartialReply(NamedTuple):
    """The reply so far. It goes on in `part`, or with None, it has not begun."""

    reasoning: str = ""
    answer: str = ""
    part: Part | None = None

    @property
    def open_text(self) -> str:
        return self.reasoning if self.part == "reasoning" else self.answer


class StreamHandle:
    """One stream, apart from its text.

    Its reader can tell the upstream to stop, and still read what is on its way. The prompt's
    length is noted here as soon as the upstream tells it, since a stream may never be read out.

    Attributes:
        usage: As the upstream last reported it, under the names that a chat has.
        extras: The fields that we do not know.
        response: In the client's own dialect, the finished response without its items.
        headers: Those of the HTTP response that a client gets too.
        has_run_tool: Whether the upstream has begun to run one of its own tools.
        is_cut: Whether the upstream's limit or its filter has ended it.
    """

    def __init__(self) -> None:
        self.prompt_tokens = 0
        self.cached_tokens = 0
        self.usage: Mapping[str, Any] = {}
        self.extras = ExtraFields()
        self.response: Mapping[str, Any] = {}
        self.headers: Mapping[str, str] = {}
        self.has_run_tool = False
        self.is_cut = False
        self.is_hung_up = False
        self.half_close: Callable[[], bool] = lambda: False  # set once there is a connection

    def hang_up(self) -> None:
        self.is_hung_up = self.is_hung_up or self.half_close()


class UpstreamRequest(NamedTuple):
    """One request to the upstream."""

    model: str
    messages: Sequence[Mapping[str, Any]] | None  # None for a completion
    prompt: str | Sequence[int] = ""
    fields: Mapping[str, Any] = {}  # samplers, tools and all else that is passed on
    written: PartialReply = PartialReply()
    max_tokens: int | None = None
    alternatives: int | None = None  # how many for each token; None asks for no logprobs
    handle: StreamHandle | None = None
    # Set if `fields` is the client's own body for that route. `messages` then follow its turns.
    native_path: str | None = None
    native_headers: Mapping[str, str] = {}  # as in `NativeBody`
    provider: str | None = None  # that a gateway chose for the reply's first request


ItemKind = Literal[
    "response", "message", "whole message", "thought", "signed thought", "hosted tool"
]


class Item(NamedTuple):
    """Something whole in a reply that is in the client's own dialect.

    A "response" or a "message" only begins one. A "whole message" follows that message's pieces.
    A "signed thought" has its `text` apart from its body, and must come back with all of that.
    """

    kind: ItemKind
    body: Mapping[str, Any]
    text: str = ""

    def as_piece(self) -> "Piece":
        return Piece("", "tools", tokens=0, item=self)


class Piece(NamedTuple):
    """Whole characters of a reply: one token where the upstream shows its tokens, or else a word.

    A piece with no text only counts as work that the upstream did.
    """

    text: str
    part: Part = "answer"
    tokens: int = 1
    logprob: float | None = None
    top: TopLogprobs | None = None  # at the position where it begins
    id: int = -1  # few upstreams tell it
    item: Item | None = None  # in place of a text


class Finish(NamedTuple):
    """The last thing in a stream."""

    reason: str  # "stop", "length" or the upstream's own "content_filter"
    calls: Sequence[ToolCall] = ()
    top: TopLogprobs | None = None  # at the end token
    tokens: int | None = None  # that it wrote, by its own count


Batch = list[Piece | Finish]  # what one read from the network brought


class RequestStyle(NamedTuple):
    """How one model's server wants to be asked."""

    limit: str = "max_tokens"  # the field's name
    tells_usage: bool = True  # whether it takes `stream_options`
    takes_thoughts: bool = True  # in earlier messages
    streams: bool = True
    drops_unbound_thoughts: bool = False  # whether it is told to, rather than refuse the request
    continuation: Mapping[str, Any] | None = None  # the fields with which it continues a message
    repeats_prefill: bool = False
