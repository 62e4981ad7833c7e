"""What one request has been given, and what the rules did to it on the way."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Chat, Completion, Emit, Event, Request
from logitsmith.checking.match import RuleLabel
from logitsmith.decoding.events import MatchEvent
from logitsmith.decoding.tally import Tally
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.policies.policy import ServerPolicy

MOST_LISTED = 50  # matches of one rule in one part of a reply; the last counts the rest too
_LONGEST_TEXT = 500  # characters of a match, or of its context
# Of a response that passes through: what is kept for shadow rules, and what for its line alone.
_MOST_JUDGED_BYTES = 32 << 20
_MOST_HEAD_BYTES = 4 << 10
_LAST_PIECES = 16


@dataclass(slots=True)
class RecordedMatch:
    """A match that a rule has acted on, or that a shadow rule would have."""

    rule: RuleLabel
    part: Part
    is_shadow: bool
    text: str
    context: str
    count: int = 1


class MatchList:
    """The matches of one reply, of which only so many are kept apart."""

    def __init__(self, *, is_shadow: bool) -> None:
        self.matches: list[RecordedMatch] = []
        self._is_shadow = is_shadow
        self._listed = Counter[tuple[RuleLabel, Part]]()
        self._last: dict[tuple[RuleLabel, Part], RecordedMatch] = {}

    def add(self, rule: RuleLabel, part: Part, text: str, context: str) -> None:
        if self._listed[rule, part] == MOST_LISTED:
            self._last[rule, part].count += 1
            return
        text = text[:_LONGEST_TEXT]
        match = RecordedMatch(rule, part, self._is_shadow, text, context[:_LONGEST_TEXT])
        self.matches.append(match)
        self._listed[rule, part] += 1
        self._last[rule, part] = match


@dataclass(slots=True)
class ReturnedReply:
    """One choice, as far as the client got it. Its texts are in the pieces that they came in."""

    reasoning: list[str] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # whole, one for each call
    finish_reason: str | None = None


class Returned(NamedTuple):
    """What a response had, and the prompt that shadow rules may read."""

    id: str | None
    model: str | None
    prompt: Chat | Completion | None
    replies: list[ReturnedReply]


class Transcript:
    """Is filled in on the backend's thread while a request runs, and read once that is over.

    Attributes:
        policy: That the request is under.
        response_id: Returns the id that the client was told, once there is an exchange.
        size: Roughly the bytes that it keeps alive.
        is_abridged: Whether it lacks the middle of a response that passed through.
    """

    def __init__(self, policy: ServerPolicy) -> None:
        self.policy = policy
        self.model: str | None = None
        self.response_id: Callable[[], str | None] = lambda: None
        self.size = 0
        self.is_abridged = False
        self._prompt: Chat | Completion | None = None
        self._match_lists: list[MatchList] = []
        self._replies = defaultdict[int, ReturnedReply](ReturnedReply)
        self._read_relayed: Callable[[bytes], Returned] | None = None
        self._relayed: list[str] = []
        self._relayed_bytes = 0
        self._last_relayed = deque[str](maxlen=_LAST_PIECES)

    def observed(self, request: Request) -> Request:
        """Returns the request with an observer that tells this of each match."""

        def observer() -> Tally:
            matches = MatchList(is_shadow=False)
            self._match_lists.append(matches)
            return _ListingTally(request.rules, matches)

        if self.policy.shadow.needs_messages():
            self._prompt = request.prompts[0]
        return request._replace(observers=[*request.observers, observer])

    def expect_relayed(self, read: Callable[[bytes], Returned]) -> None:
        """Says that the deltas will be an upstream's own response, and how to `read` that."""
        self._read_relayed = read

    def listening(self, emit: Emit) -> Emit:
        """Returns what notes each of a job's events, and passes it on to `emit`."""

        def note_and_emit(event: Event) -> None:
            if isinstance(event, Delta):
                self._note(event)
            emit(event)

        return note_and_emit

    def matches(self) -> Iterator[RecordedMatch]:
        """Yields those that rules have acted on."""
        for match_list in self._match_lists:
            yield from match_list.matches

    @property
    def needs_reading(self) -> bool:
        """Whether `returned`, or judging what it returns, may take a while."""
        return bool(self._relayed or (self.policy.shadow and self._replies))

    def returned(self) -> Returned:
        if self._read_relayed and self._relayed:
            pieces = [*self._relayed, "\n\n", *self._last_relayed]
            return self._read_relayed("".join(pieces).encode("latin-1"))
        replies = [self._replies[choice] for choice in sorted(self._replies)]
        return Returned(self.response_id(), self.model, self._prompt, replies)

    def _note(self, delta: Delta) -> None:
        if self._read_relayed:
            self._keep_relayed(delta.text)
            return
        if delta.reply:
            self._replies[delta.choice].finish_reason = delta.reply.finish_reason
        if not self.policy.shadow:
            return
        self.size += len(delta.text)
        reply = self._replies[delta.choice]
        reply.arguments += [call.arguments for _, call in delta.calls]
        if delta.part == "answer":
            reply.answer.append(delta.text)
        elif delta.part == "reasoning":
            reply.reasoning.append(delta.text)

    def _keep_relayed(self, piece: str) -> None:
        """Past a limit, only a stream's last events are kept, which say how it ended."""
        most = _MOST_JUDGED_BYTES if self.policy.shadow else _MOST_HEAD_BYTES
        if self._relayed_bytes < most:
            self._relayed.append(piece)
            self._relayed_bytes += len(piece)
            self.size += len(piece)
        else:
            self.is_abridged = True
            self._last_relayed.append(piece)


class _ListingTally(Tally):
    def __init__(self, rules: RuleSet, matches: MatchList) -> None:
        super().__init__(rules)
        self._list = matches

    def add(self, label: RuleLabel, part: Part, event: MatchEvent) -> None:
        self._list.add(label, part, event.text, event.context)
