"""Judges a whole text that the upstream cannot continue. What can be mended is mended in place."""

import json
import re
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.backends.remote.json_format import JsonFormat, begins_json
from logitsmith.backends.remote.upstream.chunks import words_of
from logitsmith.checking.checker import Checker, Verdict
from logitsmith.checking.disclosure import shown
from logitsmith.checking.match import DEFAULT_HELD, Effect, Entry, Match, Scan
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.rewrite import END, Edit, halting, replacing
from logitsmith.checking.stops import Stops
from logitsmith.errors import Notice
from logitsmith.formats.sections import State

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


@dataclass(slots=True)
class Review:
    """What the rules make of a text.

    Attributes:
        text: With its replacements, and cut at a stop string or a halt. While there are `banned`
            matches it is only the beginning, which breaks no rule.
        banned: The texts that may not stay, each with its entry.
        thinned: Those that may stay by chance.
        replaced: Those for which a value was written.
        halt: The effect that ended it, if one did.
        notices: About what was left out of it.
    """

    text: str = ""
    banned: list[tuple[str, Entry]] = field(default_factory=list)
    thinned: list[tuple[str, Entry]] = field(default_factory=list)
    replaced: list[tuple[str, Entry]] = field(default_factory=list)
    halt: Effect | None = None
    stop_string: str | None = None
    notices: list[Notice] = field(default_factory=list)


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
        prefill: What the client gave of the text.
    """

    part: Part
    matcher: Matcher
    most_held: int = DEFAULT_HELD
    json: JsonFormat | None = None
    has_grammar: bool = False
    stops: Stops | None = None
    prefill: str = ""

    def review(self, text: str, *, is_cut: bool = False) -> Review:
        """Judges a text. If it `is_cut`, the model would have gone on with it."""
        if self.json and not begins_json(self.prefill + text):
            return self._review_broken_json(text, is_cut)
        made = self._review(text, is_cut, may_replace=not self.has_grammar)
        is_whole = not (made.banned or made.halt or made.stop_string or made.notices)
        if not (self.json and made.replaced and is_whole):
            return made
        if self.json.survives(self.prefill + text, self.prefill + made.text):
            return made
        return self._review(text, is_cut, may_replace=False)

    def _review(self, text: str, is_cut: bool, *, may_replace: bool) -> Review:
        made = _Reading(self, text, is_cut, may_replace).read(until_banned=False)
        if made.banned:
            beginning = _Reading(self, text, is_cut, may_replace).read(until_banned=True)
            made.text = beginning.text
            made.halt = None
        return made

    def _review_broken_json(self, text: str, is_cut: bool) -> Review:
        """Judges it as plain text, and again with its escapes read, as a lenient parser would."""
        made = self._replace(json=None).review(text, is_cut=is_cut)
        given = _unescaped(self.prefill)
        decoded = _unescaped(self.prefill + made.text)
        if decoded != given + made.text:
            for match in self.matcher.banned_in(decoded):
                if match.end > len(given):
                    made.banned.append((decoded[match.start : match.end], match.entry))
                    made.text = ""
        return made


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


def thinned_characters(matcher: Matcher, text: str, start: int) -> Scan:
    """Finds the characters that a bias is against. On our own engines that acts on the logits."""
    places = range(start, len(text)) if matcher.characters.bias else ()
    effects = ((at, matcher.characters.effect_on(text[at])) for at in places)
    matches = [
        Match(at, at + 1, Entry(text[at], "chars", True, effect), certain=True)
        for at, effect in effects
        if effect and not effect.is_ban
    ]
    return Scan(len(text), matches)


class _Reading:
    """One pass through a text, word by word, so that a replacement need not begin it again."""

    def __init__(self, reviewer: Reviewer, text: str, is_cut: bool, may_replace: bool) -> None:
        self._matcher = reviewer.matcher
        self._is_json = reviewer.json is not None
        self._checker = Checker(
            {reviewer.part: reviewer.matcher},
            reviewer.stops,
            State(part=reviewer.part, json=reviewer.json.spec if reviewer.json else None),
            reviewer.prefill,
            most_held=reviewer.most_held,
        )
        self._given = len(reviewer.prefill)
        self._is_cut = is_cut
        self._most_replaced = len(text) + 1 if may_replace else 0
        self._made = Review()
        self._unread = deque(word.text.encode() for word in words_of(text, reviewer.part))
        self._unread.append(END)
        self._noted: dict[tuple[int, Entry], str] = {}

    def read(self, *, until_banned: bool) -> Review:
        """Reads to the end, or with `until_banned`, to the first match that may not stay."""
        end = None
        while end is None:
            piece = self._unread.popleft()
            verdict = self._checker.consume(piece.removesuffix(END), is_last=piece.endswith(END))
            end = self._act_on(verdict, piece, until_banned)
        return self._result(end)

    def _act_on(self, verdict: Verdict, piece: bytes, until_banned: bool) -> int | None:
        """Returns the length of the text, if it is over."""
        for match in verdict.matches:
            kind = match.entry.effect.kind
            if kind == "replace" and self._replace(match, piece):
                return None
            if kind == "halt" or (until_banned and kind != "thin"):
                return self._halt(match)
            self._noted[match.start, match.entry] = self._checker.text[match.start : match.end]
        if verdict.overlong:
            self._made.notices.append(
                notices.of_long_match(
                    shown(verdict.overlong.entry, [verdict.overlong.entry.text]),
                    verdict.overlong.entry.origin,
                )
            )
            return self._halt(verdict.overlong.as_halt())
        self._made.stop_string = verdict.stop_string
        if verdict.end is None or not (self._is_cut or verdict.stop_string):
            return verdict.end
        safe = self._checker.safe_end(verdict.end, 0)
        if safe.has_dropped:
            self._made.notices.append(notices.HELD_TEXT_DROPPED)
        return safe.end

    def _halt(self, match: Match) -> int:
        self._made.halt = match.entry.effect
        halt = halting(self._checker, match, 0, self._matcher)
        if halt.has_dropped:
            self._made.notices.append(notices.HELD_TEXT_DROPPED)
        return halt.end

    def _replace(self, match: Match, piece: bytes) -> bool:
        checker = self._checker
        if len(self._made.replaced) >= self._most_replaced:
            return False
        edit = replacing(checker, match, 0, END if piece.endswith(END) else b"")
        if not edit or (self._is_json and not self._stays_json(match, edit)):
            return False
        self._made.replaced.append((checker.text[match.start : match.end], match.entry))
        checker.rollback(edit.position)
        checker.written.begin(edit.position, edit.spans)
        self._unread.appendleft(edit.text)
        return True

    def _stays_json(self, match: Match, edit: Edit) -> bool:
        checker = self._checker
        _, string_start = checker.surroundings(match.start)
        matched = checker.text[match.start : match.end]
        if string_start is not None and '"' not in matched and "\\" not in matched:
            return True  # inside a string, the value is escaped
        before = checker.text[: checker.boundaries[edit.position].chars]
        after = b"".join([edit.text, *self._unread]).removesuffix(END)
        return begins_json(before + after.decode())

    def _result(self, end: int) -> Review:
        made = self._made
        text = self._checker.text[:end]
        made.text = text[self._given :]
        for (_, entry), matched in self._noted.items():
            (made.banned if entry.effect.keeps_out else made.thinned).append((matched, entry))
        characters = thinned_characters(self._matcher, text, self._given).matches
        made.thinned += [(match.entry.text, match.entry) for match in characters]
        return made
