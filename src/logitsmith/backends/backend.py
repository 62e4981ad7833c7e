"""The seam between the ways to ask (Python, HTTP) and whatever writes the replies."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from logitsmith.api.messages import (
    Message,
    PastCall,
    TextPart,
)
from logitsmith.api.replies import Decision, Delta
from logitsmith.checking.match import DEFAULT_HELD
from logitsmith.checking.sources import Sources, SourceText, strings_in
from logitsmith.decoding.events import ObserverFactory
from logitsmith.decoding.options import Options
from logitsmith.errors import GenerationError, LogitsmithError, Notice, RequestError, quote
from logitsmith.rules.reports.explain import Explanation
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable, check_text, is_id

Event = Delta | LogitsmithError | None  # a job's last event is an error, or None for success
Emit = Callable[[Event], None]

DEFAULT_TIMEOUT = 300  # seconds that an upstream may be silent; a CPU reads a long prompt slowly

# Among the fields that are passed to Ollama: the `options`, `keep_alive` and `think` of one of its
# own clients. They reach it by its own routes, since those for OpenAI's clients ignore them.
FOR_OLLAMA = "for_ollama"

Method = Literal["rewind", "redraw", "retry"]  # how a match is mended behind a proxy


class NativeBody(NamedTuple):
    """A request in its client's own dialect, for an upstream that has that route too.

    Attributes:
        path: The route's.
        fields: The body, without our own fields.
        tools: The schema of each tool's arguments, by its name. One that takes a text has None.
        may_repeat: False if a second request would change something that the upstream keeps.
        headers: Those of the client's that say how the body is to be read.
        prefill: The beginning of the answer, if the body ends with one.
    """

    path: str
    fields: Mapping[str, Any]
    tools: Mapping[str, Any] = {}
    may_repeat: bool = True
    headers: Mapping[str, str] = {}
    prefill: str = ""


class Chat(NamedTuple):
    """A conversation to answer, and those of the fields that shape its prompt which were set."""

    messages: Sequence[Message]
    fields: Mapping[str, Any] = {}
    native: NativeBody | None = None  # if set, this is sent, and only rules read the messages
    as_given: Sequence[Message] | None = (
        None  # for rules, if some turns have been given other roles
    )


class Completion(NamedTuple):
    """A text or a list of token ids to continue, as the client gave it."""

    prompt: object

    def checked(self) -> str | list[int]:
        """Returns the text or the ids, and refuses anything else."""
        prompt = self.prompt
        if isinstance(prompt, str):
            return check_text(prompt)
        ids = prompt.tolist() if hasattr(prompt, "tolist") else prompt  # numpy or torch
        if not isinstance(ids, list | tuple) or not ids or not all(map(is_id, ids)):
            raise RequestError(f"give a text or a list of token ids, not {quote(ids)}.")
        return [int(token) for token in ids]


class Request(NamedTuple):
    """What to generate: `options.n` replies to each prompt, numbered in that order."""

    prompts: Sequence[Chat | Completion]
    options: Options
    rules: RuleSet
    notices: Sequence[Notice] = ()  # from reading the request; every reply repeats them
    stream: bool = False  # if not, a reply's deltas come at its end, one for each part
    observers: Sequence[ObserverFactory] = ()  # each reply gets one of each
    wants_odds: bool = False  # whether observers show the client each token, and its rivals
    most_held: int = DEFAULT_HELD  # characters that a reply may hold back
    cache_owner: str = ""  # on our engines, it uses no text that was read for another owner
    passed: Mapping[str, Any] = {}  # for an upstream: `model`, samplers and unknown fields
    # The fields that a translation from another dialect chose. They go if an upstream refuses them.
    optional: Sequence[str] = ()


def with_messages_of(prompt: Chat | Completion, rules: RuleSet) -> RuleSet:
    """Returns the rules, with a chat's messages given to those that read them."""
    if not isinstance(prompt, Chat):
        return rules
    return rules.with_chat(prompt.as_given or prompt.messages)


def sources_of(prompts: Sequence[Chat | Completion]) -> Sources:
    """Returns the texts that a reply to one of the prompts could be copying from."""

    def read() -> Iterator[SourceText]:
        for prompt in prompts:
            if isinstance(prompt, Chat):
                for message in prompt.messages:
                    is_own = message.role == "assistant"
                    yield from (SourceText(text, is_own) for text in _texts_in(message))
            elif isinstance(prompt.prompt, str):
                yield SourceText(prompt.prompt)

    return Sources(read)


def _texts_in(message: Message) -> Iterator[str]:
    """Yields what a message says, and the arguments of its calls. It refuses nothing."""
    if isinstance(message.content, str):
        yield message.content
    elif isinstance(message.content, list):
        yield from (part.text for part in message.content if isinstance(part, TextPart))
    for call in message.calls:
        if isinstance(call, PastCall):
            yield from strings_in(call.arguments)


@dataclass(eq=False, kw_only=True)
class Job:
    """A request that has been accepted. The backend fills it in as the work goes on."""

    prompt_tokens: int
    prompt_lengths: Sequence[int] = ()  # each prompt's share of those, where that is known
    cached_tokens: int = 0  # of the prompts
    first_logits_at: float | None = None  # by time.monotonic
    decision: Decision | None = None  # of `choose`, once it has ended
    emit: Emit = field(default=lambda event: None)  # runs on any thread, and must not block
    is_over: bool = False
    model: str | None = None  # that it is for, if the backend has several
    may_be_refused: bool = False  # by an upstream; if it was not, its first delta is empty
    headers: Mapping[str, str] = field(default_factory=dict)  # of an upstream's, for the client
    billed: dict[str, Any] = field(default_factory=dict)  # a hosted upstream's `usage`, summed
    thought_field: str = "reasoning_content"  # the name that an upstream has for a thought

    def cancel(self) -> None:
        """Stops the work before its next step, with no further event. Any thread may call it."""
        self.is_over = True

    def end(self, error: LogitsmithError | None = None) -> None:
        """Stops the work and emits its last event, unless it is over already."""
        if not self.is_over:
            self.is_over = True
            self.emit(error)


@dataclass(eq=False, kw_only=True)
class Relayed(Job):
    """A request that goes to an upstream as it is. Its deltas' texts are the body, in Latin-1.

    The first delta is empty, and comes once the status and the headers are set.
    """

    status: int = 200


class Stats(NamedTuple):
    """What a backend is doing and has done."""

    running: int  # requests
    queued: int
    steps: int
    tokens_read: int
    cache_bytes: int
    drafted: int = 0  # tokens, of those that were read
    accepted: int = 0  # of those


class Description(NamedTuple):
    """What a front end needs to write a model's prompts itself. What is not known is empty."""

    chat_template: str = ""  # Jinja source
    bos_token: str = ""
    eos_token: str = ""
    thinks: bool = False


class Backend(Protocol):
    """Writes replies under rules. Any thread may use it.

    A request takes two calls. `generate` or `choose` checks and compiles it on the caller's thread,
    and raises `RequestError` for all that can be known to fail. `start` then queues the job, whose
    events go to its `emit`. Text in a delta breaks no rule and is never taken back.
    """

    parallel: int  # replies that are written at the same time

    @property
    def name(self) -> str:
        """The model's."""

    @property
    def context(self) -> int:
        """The tokens for one prompt and its reply."""

    @property
    def vocabulary(self) -> TokenTable:
        """The model's tokens. It raises `RequestError` if they are not known, as behind a proxy."""

    def check(self, rules: RuleSet) -> list[Notice]:
        """Compiles rules ahead of their use, and raises what every request under them would.

        Returns the hints about them. Those quote even the server's entries, so they are for a log.
        """

    def generate(self, request: Request) -> Job:
        """Prepares a job whose deltas are the replies."""

    def choose(self, request: Request, candidates: object) -> Job:
        """Prepares a job that scores the candidates as whole answers to the request's prompt."""

    def explain(self, rules: RuleSet, first: int) -> list[Explanation]:
        """Says what each rule from the `first` on selects in this model."""

    def render(self, chat: Chat, rules: RuleSet) -> tuple[str, Sequence[Notice]]:
        """Returns the text that, as a `Completion`, is the chat's prompt, and warnings about it.

        The server's `rules` judge what an upstream adds to the chat.
        """

    def count(self, request: Request) -> tuple[int, Sequence[Notice]]:
        """Returns the tokens in a chat's prompt, even if it does not fit. It may block."""

    def describe(self, rules: RuleSet) -> Description:
        """Says how the model's prompts look, under `rules` as for `render`. It may block."""

    def start(self, job: Job) -> None:
        """Queues a job that this backend has prepared."""

    def check_open(self) -> None:
        """Raises `GenerationError` once it can take no more jobs."""

    def stats(self) -> Stats: ...

    def close(self) -> None:
        """Fails the jobs that are left, and frees the model."""


@runtime_checkable
class Relay(Protocol):
    """A backend in front of another server, which can also be asked directly."""

    is_open_to_any_model: bool  # whether a request's `model` chooses among the upstream's

    def relay(
        self,
        path: str,
        body: Mapping[str, Any] | None,
        rules: RuleSet,
        headers: Mapping[str, str] = {},
        *,
        keeps_model: bool = False,
    ) -> Relayed:
        """Prepares a job that posts a body to one of the upstream's routes. With None it gets.

        The server's `rules` judge the upstream's error, if there is one. `headers` are as in
        `NativeBody`. Unless it `keeps_model`, the body gets the one that a chat would.
        """

    def fetch(
        self,
        path: str,
        body: Mapping[str, Any] | None,
        rules: RuleSet,
        headers: Mapping[str, str] = {},
    ) -> dict[str, Any]:
        """Like `relay`, but it blocks, and returns the upstream's JSON for the caller to judge."""

    def is_ollama(self, rules: RuleSet) -> bool:
        """Whether the upstream is. It may block."""

    def takes_natively(self, path: str, body: Mapping[str, Any], rules: RuleSet) -> bool:
        """Whether a request should go upstream in its own dialect, and not as a chat. It may block.

        So it should if the upstream has that route, and cannot continue a text anyway.
        """

    def absence(self) -> Future[str | None]:
        """Finds out whether the upstream is there. The result is None, or says why it is not."""


def reportable(error: BaseException | None) -> LogitsmithError:
    """Returns the error that a client may see.

    Another library's message may hold paths or prompts, so it goes to the log alone.
    """
    if isinstance(error, LogitsmithError):
        return error
    logging.getLogger("logitsmith").error("A reply failed", exc_info=error)
    reported = GenerationError("The reply failed; the log has the cause.")
    reported.__cause__ = error
    return reported


def known_vocabulary(backend: Backend) -> TokenTable | None:
    """Returns the model's tokens, or None behind a proxy that was not given them."""
    try:
        return backend.vocabulary
    except RequestError:
        return None
