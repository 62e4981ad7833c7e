"""Judges a whole text that the upstream cannot continue. What can be mended is mended in place.

The text goes through a decoder like any other, word by word. Its policy lets each ban stay, so
that all of them are known when the model is asked again.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.arrays import NO_IDS, Ids
from logitsmith.backends.remote.json_format import JsonFormat, begins_json
from logitsmith.backends.remote.upstream.chunks import words_of
from logitsmith.backends.remote.whole_values import unescaped
from logitsmith.checking.checker import Checker
from logitsmith.checking.cuts import safe_end
from logitsmith.checking.goals.goal import GoalFactory, Shortfall
from logitsmith.checking.goals.goals import Goals
from logitsmith.checking.goals.reply import ReplySoFar
from logitsmith.checking.match import DEFAULT_HELD, Effect, Match
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.rewrite import END, Edit
from logitsmith.checking.sources import NO_SOURCES, Sources
from logitsmith.checking.stops import Stops
from logitsmith.decoding.decoder import Decoder
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.events import Decoding, MatchEvent, Observer
from logitsmith.decoding.policy import Policy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Proposal, TokenSequence
from logitsmith.decoding.source import Flow, Next, TokenSource
from logitsmith.errors import Notice
from logitsmith.formats.sections import State

_MOST_BANS = 64  # in one text. Past those it is lost anyway, and each one takes a whole search


@dataclass(slots=True)
class Review:
    """What the rules make of a text.

    Attributes:
        text: With its replacements, and cut at a stop string or a halt. While there are `banned`
            matches it is only the beginning, which breaks no rule.
        events: Each match in it, once.
        halt: The effect that ended it, if one did.
        stop_string: The one that ended it, if any did.
        cut_for: The reason, if a goal ended it.
        shortfalls: What its goals have to report.
        notices: About what was left out of it.
    """

    text: str = ""
    events: list[MatchEvent] = field(default_factory=list)
    halt: Effect | None = None
    stop_string: str | None = None
    cut_for: FinishReason | None = None
    shortfalls: Sequence[Shortfall] = ()
    notices: list[Notice] = field(default_factory=list)

    @property
    def banned(self) -> list[MatchEvent]:
        """The matches that may not stay."""
        return self._of_kind("ban")

    @property
    def thinned(self) -> list[MatchEvent]:
        """The matches that may stay by chance."""
        return self._of_kind("thin")

    @property
    def replaced(self) -> list[MatchEvent]:
        """The matches for which a value was written."""
        return self._of_kind("replace")

    def _of_kind(self, kind: str) -> list[MatchEvent]:
        return [event for event in self.events if event.entry.effect.kind == kind]


class Reviewer(NamedTuple):
    """How the texts of one part are judged.

    Attributes:
        part: Of the reply.
        matcher: That part's rules.
        most_held: The characters that may wait to become a match.
        json: Set if the text should be JSON.
        has_grammar: Whether it has a grammar that only the upstream can check. No value is written
            into such a text.
        stops: The stop strings.
        goals: Those of an answer.
        prefill: What the client gave of the text.
        token_ends: Where each of the upstream's tokens ends in the text, for the goals.
        denied: The bans that earlier tries broke. The model may now try those in disguise.
        sources: What the model could be copying.
    """

    part: Part
    matcher: Matcher
    most_held: int = DEFAULT_HELD
    json: JsonFormat | None = None
    has_grammar: bool = False
    stops: Stops | None = None
    goals: Sequence[GoalFactory] = ()
    prefill: str = ""
    token_ends: Sequence[int] = ()
    denied: Sequence[MatchEvent] = ()
    sources: Sources = NO_SOURCES

    def review(self, text: str, *, is_cut: bool = False) -> Review:
        """Judges a text. If it `is_cut`, the model would have gone on with it."""
        if self.json and not begins_json(self.prefill + text):
            return self._review_broken_json(text, is_cut)
        made = self._review(text, is_cut, may_replace=not self.has_grammar)
        is_whole = not (made.banned or made.halt or made.stop_string)
        if not (self.json and made.replaced and is_whole):
            return made
        if self.json.survives(self.prefill + text, self.prefill + made.text):
            return made
        return self._review(text, is_cut, may_replace=False)

    def _review(self, text: str, is_cut: bool, *, may_replace: bool) -> Review:
        given = len(self.prefill)
        sequence = TokenSequence[Proposal]()
        state = State(part=self.part, json=self.json.spec if self.json else None)
        checker = Checker(
            {self.part: self.matcher},
            self.stops,
            state,
            self.prefill,
            most_held=self.most_held,
            sources=self.sources,
        )

        def answer_tokens(count: int) -> int:
            return bisect_right(self.token_ends, checker.length_after(count) - given)

        has_format = self.json is not None or self.has_grammar
        goals = Goals(self.goals, ReplySoFar(checker, answer_tokens, has_format=has_format))
        words = _words_in(text, self.token_ends)
        collector = _Collector()
        source = _TextSource(
            words, sequence, checker, collector, is_cut=is_cut, may_replace=may_replace
        )
        evasions = Evasions(checker, None)
        for event in self.denied:
            if event.part == self.part:
                evasions.watch_throughout(event.entry, event.text, self.part)
        parts = Decoding(sequence, checker, source, Policy(), Screen({}))
        decoder = Decoder(parts, goals, evasions, [collector])
        ending = decoder.run_through()
        made = Review(
            text=checker.text[given : ending.length],
            events=collector.events(),
            halt=ending.halt,
            stop_string=ending.stop_string,
            shortfalls=ending.shortfalls,
            notices=decoder.notices,
        )
        is_reshaped = bool(goals.shaping) and made.text != text and not ending.shortfalls
        if (is_reshaped or not source.has_ended) and not (ending.halt or ending.stop_string):
            made.cut_for = ending.reason
        if made.banned:
            first = min(ending.length, *(event.start for event in made.banned))
            safe = safe_end(checker, max(first, given), 0)
            made.text = checker.text[given : safe.end]
            made.halt = None
            made.notices = safe.notices()
        return made

    def _review_broken_json(self, text: str, is_cut: bool) -> Review:
        """Judges it as plain text, and again with its escapes read, as a lenient parser would."""
        made = self._replace(json=None).review(text, is_cut=is_cut)
        given = unescaped(self.prefill)
        decoded = unescaped(self.prefill + made.text)
        if decoded == given + made.text:
            return made
        for match in self.matcher.banned_in(decoded):
            if match.end > len(given):
                matched = decoded[match.start : match.end]
                entry = match.as_ban().entry
                made.events.append(MatchEvent(entry, self.part, match.start, matched, stays=True))
                made.text = ""
        return made


class _TextSource(TokenSource):
    """Gives a finished text word by word. `TokenSource` describes its methods."""

    def __init__(
        self,
        words: Sequence[str],
        sequence: TokenSequence[Proposal],
        checker: Checker,
        collector: "_Collector",
        *,
        is_cut: bool,
        may_replace: bool,
    ) -> None:
        self.has_ended = False
        self._unread = deque(words)
        self._sequence = sequence
        self._checker = checker
        self._collector = collector
        self._is_cut = is_cut
        self._replacements_left = sum(map(len, words)) + 1 if may_replace else 0
        self._last_word = ""

    def next_token(self) -> Flow[Next]:
        """Each token counts as dictated, since all that follows a replacement must be kept."""
        yield from ()
        due = self._sequence.unwritten(len(self._sequence)) or self._next_word()
        data = due.removesuffix(END)
        self.has_ended = not data
        if not data:
            reason: FinishReason = "length" if self._is_cut else "stop"
            return Proposal(token=0, data=b"", ends=reason, is_dictated=True)
        return Proposal(token=0, data=data, is_dictated=True, unwritten=due[len(data) :])

    def alternatives(self, position: int, *, is_in_match: bool) -> Ids:
        return NO_IDS

    def can_write(self, match: Match, edit: Edit) -> bool:
        if not self._replacements_left or not self._stays_json(match, edit):
            return False
        self._replacements_left -= 1
        return True

    def _next_word(self) -> bytes:
        """A value's last space stands for the one with which the next word begins."""
        if not self._unread or self._collector.bans >= _MOST_BANS:
            return END
        word = self._unread.popleft()
        has_space = self._checker.text.endswith(" ") and not self._last_word.endswith(" ")
        follows_value = bool(self._last_word) and has_space
        self._last_word = word
        if follows_value and word != " ":
            word = word.removeprefix(" ")
        return word.encode()

    def _stays_json(self, match: Match, edit: Edit) -> bool:
        checker = self._checker
        if not checker.last.state.json:
            return True
        _, quoting = checker.surroundings(match.start)
        matched = checker.text[match.start : match.end]
        if quoting and '"' not in matched and "\\" not in matched:
            return True  # inside a string, the value is escaped
        before = checker.text[: checker.length_after(edit.position)]
        return begins_json(before + edit.text.removesuffix(END).decode() + "".join(self._unread))


class _Collector(Observer):
    """Keeps the matches of one text. One that stays is reported more than once."""

    def __init__(self) -> None:
        self.bans = 0
        self._events: dict[object, MatchEvent] = {}

    def on_match(self, event: MatchEvent) -> None:
        key = (event.start, event.entry) if event.stays else len(self._events)
        if event.entry.effect.is_ban and key not in self._events:
            self.bans += 1
        self._events[key] = event

    def events(self) -> list[MatchEvent]:
        return list(self._events.values())


def _words_in(text: str, token_ends: Sequence[int]) -> list[str]:
    """Cuts a text before each space and after each token."""
    stretches = (text[start:end] for start, end in pairwise([0, *token_ends, len(text)]))
    return [word.text for stretch in stretches for word in words_of(stretch, "answer")]
