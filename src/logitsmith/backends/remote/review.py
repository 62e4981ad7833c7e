"""Judges a whole text that the upstream cannot continue. What can be mended is mended in place."""

import json
import re
from collections import deque
from dataclasses import dataclass, field

from logitsmith.backends.remote.upstreams.chunks import words_of
from logitsmith.decoding.checker import Checker
from logitsmith.decoding.edits import halting, replacing
from logitsmith.decoding.transcript import END
from logitsmith.matching.match import Effect, Entry, Match, Scan
from logitsmith.matching.matcher import Matcher
from logitsmith.matching.sections import JsonSpec, Part, State
from logitsmith.matching.stops import Stops

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


@dataclass(slots=True)
class Review:
    """What the rules make of a text.

    Attributes:
        text: With its replacements, and cut at a stop string or a halt. While there are `banned`
            matches it is only the beginning, which breaks no rule.
        banned: The texts that may not stay, each with its entry.
        thinned: Those that may stay by chance.
        halt: The effect that ended it, if one did.
        replaced: How many matches were.
    """

    text: str = ""
    banned: list[tuple[str, Entry]] = field(default_factory=list)
    thinned: list[tuple[str, Entry]] = field(default_factory=list)
    halt: Effect | None = None
    stop_string: str | None = None
    replaced: int = 0


def review(
    text: str,
    part: Part,
    matcher: Matcher,
    *,
    spec: JsonSpec | None = None,
    stops: Stops | None = None,
    prefill: str = "",
) -> Review:
    """Judges the text of one part, which follows a `prefill`. With a `spec` it should be JSON."""
    is_json = spec is not None and _begins_json(prefill + text)
    state = State(part=part, json=spec if is_json else None)
    found, first = (
        _Reading(Checker({part: matcher}, stops, state, prefill), matcher) for _ in range(2)
    )
    made = found.read(text, until_banned=False)
    if made.banned:
        made.text, made.halt = first.read(text, until_banned=True).text, None
    if spec is not None and not is_json:  # a lenient parser would still decode its escapes
        given, decoded = _unescaped(prefill), _unescaped(prefill + made.text)
        matches = matcher.banned_in(decoded) if decoded != given + made.text else []
        hidden = [match for match in matches if match.end > len(given)]
        made.banned += [(decoded[start:end], entry) for start, end, entry, _ in hidden]
        made.text = "" if hidden else made.text
    return made


def is_valid_json(text: str) -> bool:
    try:
        json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return False
    return True


def _begins_json(text: str) -> bool:
    """Whether a text is JSON, or would be but that it was cut off."""
    try:
        json.loads(text, parse_constant=int)
    except json.JSONDecodeError as error:
        return error.pos == len(text) or error.msg.startswith("Unterminated string")
    except (ValueError, RecursionError):
        return False
    return True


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

    def __init__(self, checker: Checker, matcher: Matcher) -> None:
        self._checker, self._matcher = checker, matcher
        self._given, self._made = len(checker.text), Review()
        self._unread: deque[bytes] = deque()
        self._noted: dict[tuple[int, Entry], str] = {}

    def read(self, text: str, *, until_banned: bool) -> Review:
        checker, made, end = self._checker, self._made, None
        self._unread += [*(word.text.encode() for word in words_of(text, "answer")), END]
        while end is None:
            piece = self._unread.popleft()
            verdict = checker.consume(piece.removesuffix(END), is_last=piece.endswith(END))
            end = verdict.end
            for match in verdict.matches:
                kind = match.entry.effect.kind
                if kind == "replace" and made.replaced <= len(text) and self._replace(match, piece):
                    end = None
                    break
                if kind == "halt" or (until_banned and kind != "thin"):
                    made.halt = match.entry.effect
                    _, end, _ = halting(checker, match, 0, self._matcher)
                    break
                self._noted[match.start, match.entry] = checker.text[match.start : match.end]
            else:
                made.stop_string = verdict.stop_string
        return self._result(end)

    def _replace(self, match: Match, piece: bytes) -> bool:
        checker = self._checker
        if not (edit := replacing(checker, match, 0, END if piece.endswith(END) else b"")):
            return False
        checker.rollback(edit.position)
        checker.written.begin(edit.position, edit.spans)
        self._unread.appendleft(edit.text)
        self._made.replaced += 1
        return True

    def _result(self, end: int) -> Review:
        made, text = self._made, self._checker.text[:end]
        made.text = text[self._given :]
        for (_, entry), matched in self._noted.items():
            (made.banned if entry.effect.keeps_out else made.thinned).append((matched, entry))
        characters = thinned_characters(self._matcher, text, self._given).matches
        made.thinned += [(match.entry.text, match.entry) for match in characters]
        if too_long := self._checker.long_matches(end):
            made.banned += [(entry.text, entry) for entry in too_long]
            made.text = ""
        return made
